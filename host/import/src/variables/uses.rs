//! Reading and setting variables.

use std::collections::BTreeSet;

use super::{Id, Variables};
use crate::Done;
use crate::convert::Converter;
use crate::expression::{Token, reference, tokens};

impl Converter<'_> {
    /// The expression that reads a variable.
    pub fn read(&mut self, spelling: &str) -> Done<String> {
        let found = self.variables.find(spelling);
        match (spelling.strip_prefix("System::"), found) {
            (Some(name), _) => self.system(name),
            (None, Ok(id)) => self.read_id(id),
            (None, Err(unknown)) => self.system(spelling).map_err(|_| unknown),
        }
    }

    pub fn read_id(&mut self, id: Id) -> Done<String> {
        if let Some(alias) = self.variables.aliases.iter().rfind(|it| it.variable == id) {
            return Ok(alias.as_value.clone());
        }
        if let Some(expression) = self.variables.all[id].expression.clone() {
            if self.variables.computing.contains(&id) || self.variables.computing.len() > 100 {
                return Err(format!(
                    "break the circle in the expression of `{}`",
                    self.variables.all[id].name
                ));
            }
            if self.depends_on_place(&expression) {
                return Ok(format!("({})", self.compute(id, &expression)?));
            }
            if !self.variables.computed.contains_key(&id) {
                let (aliases, first) = (
                    std::mem::take(&mut self.variables.aliases),
                    self.variables.reads.len(),
                );
                let computed = self.compute(id, &expression);
                self.variables.aliases = aliases;
                let behind: BTreeSet<Id> = self.variables.reads.drain(first..).collect();
                self.variables
                    .computed
                    .insert(id, (computed?, behind.into_iter().collect()));
            }
            let Variables {
                reads, computed, ..
            } = &mut self.variables;
            reads.extend(&computed[&id].1);
        }
        self.variables.usage.read.insert(id);
        self.variables.reads.push(id);
        Ok(reference(&self.variables.all[id].name))
    }

    fn compute(&mut self, id: Id, expression: &str) -> Done<String> {
        self.variables.computing.push(id);
        let computed = self.in_scope_of(id, |this| this.expression(expression));
        self.variables.computing.pop();
        computed
    }

    /// Does `work` with the variables in view that the expression of `id` can see.
    pub fn in_scope_of<T>(&mut self, id: Id, work: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.variables.all[id].scope.clone();
        let visible = std::mem::replace(&mut self.variables.visible, scope);
        let result = work(self);
        self.variables.visible = visible;
        result
    }

    /// The variables that an expression reads, also by way of computed ones, and its system
    /// variables as they are spelled.
    fn behind(&self, expression: &str) -> (BTreeSet<Id>, Vec<String>) {
        let (mut ids, mut others, mut waiting) = (BTreeSet::new(), Vec::new(), vec![expression]);
        while let Some(expression) = waiting.pop() {
            for token in tokens(expression) {
                let Token::Variable(_, name) = token else {
                    continue;
                };
                match self.variables.find(name) {
                    Ok(id) if ids.insert(id) => {
                        waiting.extend(self.variables.all[id].expression.as_deref())
                    }
                    Ok(_) => {}
                    Err(_) => others.push(name.to_owned()),
                }
            }
        }
        (ids, others)
    }

    /// Whether a task sets a variable that an expression depends on.
    pub fn varies(&self, expression: &str) -> bool {
        self.behind(expression)
            .0
            .iter()
            .any(|id| self.usage.written.contains(id))
    }

    /// Whether it reads the error of a handler, which `[computed]` cannot see.
    fn depends_on_place(&self, expression: &str) -> bool {
        let is_of_an_event =
            |it: &String| it.starts_with("System::Error") || it.starts_with("System::Source");
        self.behind(expression).1.iter().any(is_of_an_event)
    }

    /// The name of a variable that a task sets.
    pub fn write(&mut self, spelling: &str) -> Done<String> {
        let id = self.variables.find(spelling)?;
        let variable = &self.variables.all[id];
        if variable.expression.is_some() {
            return Err(format!(
                "decide whether `{spelling}` is set here or computed, since the package does both"
            ));
        }
        self.variables.usage.written.push(id);
        Ok(variable.name.clone())
    }

    /// The value of a variable that is the same in every run.
    pub fn constant(&self, spelling: &str) -> Option<String> {
        let id = self.variables.find(spelling).ok()?;
        let variable = &self.variables.all[id];
        let varies = variable.expression.is_some() || self.usage.written.contains(&id);
        (!varies && !variable.secret && !variable.is_given()).then(|| variable.value.clone())
    }
}
