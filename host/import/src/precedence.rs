//! Puts a container's graph of precedence constraints in order.
//!
//! A task behind an expression, a failure or a completion heads a branch, and so do not those that
//! follow it alone: they stand inside that branch. Where branches meet again, or an expression may
//! change before its task is reached, a variable notes at the right moment that the way is open.

use std::collections::{BTreeSet, HashMap};

use crate::convert::Converter;
use crate::document::Table;
use crate::expression::{operand, reference};
use crate::variables::{BOOLEAN, Id};
use crate::xml::Element;
use crate::{Done, commits};

#[derive(Clone, Copy, PartialEq)]
enum After {
    Success,
    Failure,
    Completion,
}

struct Edge {
    from: usize,
    after: After,
    condition: Option<String>,
    /// The variables behind the condition.
    reads: Vec<Id>,
    /// It is enough alone.
    or: bool,
}

#[derive(Default)]
struct Node {
    name: String,
    tasks: Vec<Table>,
    writes: Vec<Id>,
    edges: Vec<Edge>,
    ancestors: BTreeSet<usize>,
    /// The head of the branch that it stands in, not counting its own.
    branch: Option<usize>,
    when: Option<String>,
    /// For a task that answers others: `on`, and those.
    answers: Option<(&'static str, Vec<usize>)>,
    /// The variables to set once it has run.
    opens: Vec<(String, String)>,
    /// Those to set once it has failed or ended, each with its `on`.
    reports: Vec<(&'static str, String, String)>,
    /// It runs if its `when` holds, however the tasks before it ended.
    regardless: bool,
}

impl After {
    fn on(self) -> &'static str {
        match self {
            After::Success => "success",
            After::Failure => "failure",
            After::Completion => "always",
        }
    }
}

/// A container has at most this many tasks of its own.
const MAX_TASKS: usize = 2000;

impl<'a> Converter<'a> {
    /// The tasks of a container, in an order that keeps its constraints.
    pub fn sequence(&mut self, container: &'a Element) -> Vec<Table> {
        let executables = container.list("Executables");
        let ordered = self
            .edges(container)
            .and_then(|nodes| Ok((order(&nodes)?, nodes)));
        let (order, mut nodes) = match ordered {
            Ok(ordered) => ordered,
            Err(what) => {
                let todo = self.left(
                    "constraints",
                    container.child("PrecedenceConstraints"),
                    &what,
                );
                let tasks = executables
                    .iter()
                    .take(MAX_TASKS)
                    .flat_map(|it| self.executable(it));
                return std::iter::once(todo).chain(tasks).collect();
            }
        };
        for &at in &order {
            let first = self.variables.usage.written.len();
            nodes[at].tasks = self.executable(&executables[at]);
            nodes[at].writes = self.variables.usage.written[first..].to_vec();
            let before = nodes[at].edges.iter().flat_map(|edge| {
                nodes[edge.from]
                    .ancestors
                    .iter()
                    .copied()
                    .chain([edge.from])
            });
            nodes[at].ancestors = before.collect();
        }
        let mut closed = Vec::new();
        for &at in &order {
            self.place(&mut nodes, at, &mut closed);
        }
        let reset = (!closed.is_empty()).then(|| Table::setting(closed));
        reset
            .into_iter()
            .chain(branch(&nodes, &order, None))
            .collect()
    }

    fn edges(&mut self, container: &Element) -> Done<Vec<Node>> {
        let executables = container.list("Executables");
        if executables.len() > MAX_TASKS {
            return Err(format!("split a container of over {MAX_TASKS} tasks"));
        }
        let places: HashMap<&str, usize> = executables
            .iter()
            .map(|it| it.get("refId"))
            .zip(0..)
            .collect();
        let node = |it: &Element| Node {
            name: it.get("ObjectName").into(),
            ..Node::default()
        };
        let mut nodes: Vec<Node> = executables.iter().map(node).collect();
        for constraint in container.list("PrecedenceConstraints") {
            let end = |key| {
                places
                    .get(constraint.get(key))
                    .copied()
                    .ok_or("order these tasks, since a constraint names one that is missing")
            };
            let after = match constraint.get("Value") {
                "1" => After::Failure,
                "2" => After::Completion,
                _ => After::Success,
            };
            if constraint.get("EvalOp") == "1" {
                self.note("A constraint that is only an expression waits for success too.");
            }
            let first = self.variables.reads.len();
            let (after, condition) = match (constraint.get("EvalOp"), after) {
                ("1", _) => (
                    After::Success,
                    Some(self.expression(constraint.get("Expression"))?),
                ),
                ("3", _) => (after, Some(self.expression(constraint.get("Expression"))?)),
                ("4", After::Failure) => {
                    return Err(
                        "order these tasks, since one runs on a failure or an expression".into(),
                    );
                }
                _ => (after, None),
            };
            let (reads, or) = (
                self.variables.reads[first..].to_vec(),
                !constraint.is("LogicalAnd"),
            );
            nodes[end("To")?].edges.push(Edge {
                from: end("From")?,
                after,
                condition,
                reads,
                or,
            });
        }
        Ok(nodes)
    }

    /// Decides in which branch a task stands, and on what condition.
    fn place(&mut self, nodes: &mut [Node], at: usize, closed: &mut Vec<(String, String)>) {
        let edges = std::mem::take(&mut nodes[at].edges);
        let Some(first) = edges.first() else {
            return;
        };
        let or = edges.iter().any(|edge| edge.or);
        if edges.iter().any(|edge| edge.after != After::Success) {
            self.note("A task that answers a failure runs after the rollback. If it uses a database, the run commits before the task that may fail.");
            let alike = edges
                .iter()
                .all(|edge| edge.after == first.after && edge.condition == first.condition);
            if alike && (edges.len() == 1 || (or && first.after == After::Failure)) {
                let answered = edges.iter().map(|edge| edge.from).collect();
                nodes[at].answers = Some((first.after.on(), answered));
                nodes[at].when.clone_from(&first.condition);
                return;
            }
            nodes[at].regardless = true;
        }
        let homes: Vec<_> = edges.iter().map(|edge| home(nodes, edge.from)).collect();
        let together = homes.iter().all(|it| *it == homes[0]);
        nodes[at].regardless |= !together && homes.iter().any(|it| answers_another(nodes, *it));
        let regardless = nodes[at].regardless;
        let mut terms = Vec::new();
        for (edge, home) in edges.iter().zip(&homes) {
            let meddles = |(other, node): (usize, &Node)| {
                let ordered = other == at
                    || other == edge.from
                    || nodes[edge.from].ancestors.contains(&other)
                    || node.ancestors.contains(&at);
                !ordered && node.writes.iter().any(|id| edge.reads.contains(id))
            };
            if !regardless && (together || home.is_none()) && !nodes.iter().enumerate().any(meddles)
            {
                terms.push(edge.condition.clone());
                continue;
            }
            let name = format!("{} leads to {}", nodes[edge.from].name, nodes[at].name);
            let id = self.variables.invent(&name, BOOLEAN);
            let name = self.variables.all[id].name.clone();
            terms.push(Some(reference(&name)));
            closed.extend(self.in_loop().then(|| (name.clone(), "FALSE".into())));
            let (from, value) = (
                &mut nodes[edge.from],
                edge.condition.clone().unwrap_or("TRUE".into()),
            );
            match edge.after {
                After::Success => from.opens.push((name, value)),
                after => from.reports.push((after.on(), name, value)),
            }
        }
        nodes[at].branch = homes[0].filter(|_| together && !regardless);
        let always = or && terms.contains(&None);
        let terms: Vec<String> = terms.into_iter().flatten().collect();
        nodes[at].when = match &terms[..] {
            _ if always => None,
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(
                terms
                    .iter()
                    .map(|it| operand(it))
                    .collect::<Vec<_>>()
                    .join(if or { " || " } else { " && " }),
            ),
        };
    }
}

/// Each task after those that it waits for, and chains kept together.
fn order(nodes: &[Node]) -> Done<Vec<usize>> {
    let (mut order, mut placed) = (Vec::<usize>::new(), vec![false; nodes.len()]);
    while order.len() < nodes.len() {
        let is_ready =
            |at: &usize| !placed[*at] && nodes[*at].edges.iter().all(|edge| placed[edge.from]);
        let follows = |at: &usize| {
            nodes[*at]
                .edges
                .iter()
                .any(|edge| Some(&edge.from) == order.last())
        };
        let mut ready = (0..nodes.len()).filter(is_ready);
        let next = ready.clone().find(follows).or_else(|| ready.next());
        let next = next.ok_or("order these tasks, since their constraints form a circle")?;
        placed[next] = true;
        order.push(next);
    }
    Ok(order)
}

/// The innermost branch that is taken whenever this task runs.
fn home(nodes: &[Node], at: usize) -> Option<usize> {
    let heads = nodes[at].when.is_some() || nodes[at].answers.is_some();
    if heads { Some(at) } else { nodes[at].branch }
}

fn answers_another(nodes: &[Node], head: Option<usize>) -> bool {
    std::iter::successors(head, |at| nodes[*at].branch)
        .any(|at| nodes[at].answers.is_some() || nodes[at].regardless)
}

/// The tasks that stand in the branch of `head`, after the head itself.
fn branch(nodes: &[Node], order: &[usize], head: Option<usize>) -> Vec<Table> {
    let members = order
        .iter()
        .filter(|at| nodes[**at].branch == head && nodes[**at].answers.is_none());
    members
        .flat_map(|at| with_followers(nodes, order, *at))
        .collect()
}

fn with_followers(nodes: &[Node], order: &[usize], at: usize) -> Vec<Table> {
    let node = &nodes[at];
    let mut tasks = node.tasks.clone();
    let answers = |other: &&usize| {
        nodes[**other]
            .answers
            .as_ref()
            .is_some_and(|it| it.1.contains(&at))
    };
    let answers: Vec<Table> = order
        .iter()
        .filter(answers)
        .flat_map(|it| with_followers(nodes, order, *it))
        .collect();
    let report = |(on, name, value): &(&str, String, String)| {
        Table::setting(vec![(name.clone(), value.clone())]).led_by("on", *on)
    };
    let answers: Vec<Table> = node.reports.iter().map(report).chain(answers).collect();
    if !answers.is_empty() {
        // A failure undoes what is not committed, and what answers it may build on that.
        let builds = !node.reports.is_empty() || answers.iter().any(commits::uses_database);
        let commit = builds.then(commits::point);
        // `on` looks at all earlier tasks beside it, so these get a container of their own.
        let watched = Table::holding([tasks, answers].concat());
        tasks = commit.into_iter().chain([watched]).collect();
    }
    tasks.extend((!node.opens.is_empty()).then(|| Table::setting(node.opens.clone())));
    if home(nodes, at) != Some(at) {
        return tasks;
    }
    tasks.extend(branch(nodes, order, Some(at)));
    if tasks.is_empty() {
        return tasks;
    }
    let mut task = Table::joining(tasks, &["when", "on"]);
    if let Some(when) = &node.when {
        task = task.led_by("when", when);
    }
    if let Some(on) = node
        .answers
        .as_ref()
        .map(|it| it.0)
        .or(node.regardless.then_some("always"))
    {
        task = task.led_by("on", on);
    }
    vec![task]
}
