//! Components that compute columns, and what becomes of a row for which that fails.

use super::Flow;
use super::casts::cutting;
use super::component::{Component, Disposition, columns, lineage, pointer};
use super::stream::Stream;
use crate::Done;
use crate::expression::{Token, operand, tokens};
use crate::types::{Family, Type};
use crate::xml::Element;

/// A column of the component, and its expression.
type Computed<'a> = (&'a Element, String);

/// `value`, or NULL where it fails and the column says to ignore that.
pub fn tolerant(value: String, column: &Element) -> String {
    let cannot_fail = value.starts_with("LEFT(") && !value[5..].contains('(');
    let cast = format!("({})", Type::of(column).cast);
    let must_fit =
        Type::of(column).length > 0 && Disposition::on_truncation(column) == Disposition::Fail;
    match (Disposition::on_error(column), value.strip_prefix(&cast)) {
        (Disposition::Ignore, Some(inner)) if must_fit && operand(inner) == inner => {
            format!("{cast}TRY({inner})")
        }
        (Disposition::Ignore, _) if !cannot_fail => format!("TRY({value})"),
        _ => value,
    }
}

pub fn redirects(column: &Element) -> bool {
    let truncates = Type::of(column).family == Family::Text;
    Disposition::on_error(column) == Disposition::Redirect
        || (truncates && Disposition::on_truncation(column) == Disposition::Redirect)
}

impl<'a> Flow<'a, '_> {
    /// The expression that an output or a column has.
    pub fn expression(&mut self, it: Component, owner: &Element, stream: &Stream) -> Done<String> {
        let text = &self.with_locale(it, owner.property("Expression"))?;
        let mut terms = std::collections::HashMap::new();
        for token in tokens(text) {
            if let Token::Column(lineage) = token {
                // Of all timestamps, only this one can be cast to a number.
                let is_date = self.ty(lineage).cast == "DT_DATE";
                let cast = if is_date { "(DT_DATE)" } else { "" };
                let term = self.term(&stream.name(lineage)?);
                terms.insert(lineage, format!("{cast}{term}"));
            }
        }
        self.package.row_expression(text, &|lineage| {
            Ok(terms.get(lineage).cloned().unwrap_or_default())
        })
    }

    pub fn derived_column(&mut self, it: Component<'a>) -> Done<()> {
        let stream = self.input(it.input())?;
        let replaced = columns(it.input())
            .iter()
            .filter(|it| !it.property("Expression").is_empty());
        let mut computed = Vec::new();
        for column in columns(it.output()).iter().chain(replaced) {
            let (mut value, ty) = (
                self.expression(it, column, &stream)?,
                self.ty(lineage(column)),
            );
            let atom = operand(&value) == value;
            let gives_text = [
                "TRIM(",
                "LTRIM(",
                "RTRIM(",
                "UPPER(",
                "LOWER(",
                "REPLACE(",
                "SUBSTRING(",
                "LEFT(",
                "RIGHT(",
                "\"",
            ]
            .iter()
            .any(|it| value.starts_with(it));
            let is_typed = atom
                && (value.starts_with(&format!("({})", ty.cast))
                    || (gives_text && ty.family == Family::Text));
            if ty.length > 0 && Disposition::on_truncation(column) == Disposition::Ignore {
                value = cutting(&value);
                value = format!("LEFT((DT_NTEXT){}, {})", operand(&value), ty.length);
            } else if (column.name == "inputColumn" && !is_typed)
                || (ty.length > 0 && redirects(column))
            {
                // A column that is replaced keeps its type.
                value = format!("({}){}", ty.cast, operand(&value));
            }
            if (ty.is_dated() || ty.is_number())
                && value.contains("(DT_")
                && (redirects(column) || Disposition::on_error(column) == Disposition::Ignore)
            {
                self.package.note("A cast of computed text does not know the package's locale, so it fails on `1,5` and on `3/4/2024`. TO_DATE takes a format.");
            }
            computed.push((column, value));
        }
        self.compute(it, stream, computed)
    }

    pub fn data_conversion(&mut self, it: Component<'a>) -> Done<()> {
        let (stream, mut computed) = (self.input(it.input())?, Vec::new());
        for column in columns(it.output()) {
            let source = pointer(column, "SourceInputColumnLineageID");
            let value = self.term(&stream.name(source)?);
            computed.push((
                column,
                self.conversion(it, &value, &self.ty(source), column)?,
            ));
        }
        self.compute(it, stream, computed)
    }

    pub fn copy_column(&mut self, it: Component<'a>) -> Done<()> {
        let stream = self.input(it.input())?;
        let copy = |column| {
            Ok((
                column,
                self.term(&stream.name(pointer(column, "copyColumnId"))?),
            ))
        };
        let computed = columns(it.output()).iter().map(copy).collect::<Done<_>>()?;
        self.compute(it, stream, computed)
    }

    pub fn character_map(&mut self, it: Component<'a>) -> Done<()> {
        let (stream, mut computed) = (self.input(it.input())?, Vec::new());
        let replaced = columns(it.input())
            .iter()
            .filter(|it| it.get("usageType") == "readWrite");
        for column in columns(it.output()).iter().chain(replaced) {
            let source = if column.name == "inputColumn" {
                lineage(column)
            } else {
                pointer(column, "InputColumnLineageID")
            };
            let function = match column.property("MapFlags") {
                "256" => "LOWER",
                "512" => "UPPER",
                _ => return Err("map characters in another way than to upper or lower case".into()),
            };
            computed.push((
                column,
                format!("{function}({})", self.term(&stream.name(source)?)),
            ));
        }
        self.compute(it, stream, computed)
    }

    pub fn audit(&mut self, it: Component<'a>) -> Done<()> {
        let items = [
            "ExecutionInstanceGUID",
            "PackageID",
            "PackageName",
            "VersionGUID",
            "StartTime",
            "MachineName",
            "UserName",
            "TaskName",
            "TaskID",
        ];
        let (stream, mut computed) = (self.input(it.input())?, Vec::new());
        for column in columns(it.output()) {
            let item = column
                .property("LineageItemSelected")
                .parse()
                .ok()
                .and_then(|at: usize| items.get(at));
            computed.push((
                column,
                self.package
                    .read(&format!("System::{}", item.unwrap_or(&"")))?,
            ));
        }
        self.compute(it, stream, computed)
    }

    fn compute(
        &mut self,
        it: Component<'a>,
        mut stream: Stream,
        computed: Vec<Computed<'a>>,
    ) -> Done<()> {
        let risky = computed.iter().filter(|(column, _)| redirects(column));
        stream = self.set_errors_aside(
            it,
            stream,
            risky.map(|it| format!("ISERROR({})", it.1)).collect(),
        );
        let (mut result, mut values) = (stream.clone(), Vec::new());
        for (at, (column, value)) in computed.iter().enumerate() {
            // In SSIS all expressions see the row as it came, and in `derive` each sees those before.
            let name = match stream.name(lineage(column)) {
                Ok(old)
                    if !computed[at + 1..]
                        .iter()
                        .any(|it| it.1.contains(&self.term(&old))) =>
                {
                    old
                }
                Ok(old) => result.add(lineage(column), &old),
                Err(_) => result.add(lineage(column), column.get("name")),
            };
            if value.contains("DATE()")
                || value.contains("run.started")
                || self.clocks.iter().any(|it| value.contains(it))
            {
                self.clocks.insert(name.clone());
            }
            values.push((name, tolerant(value.clone(), column)));
        }
        let result = self.derive(it.name(), &result, values);
        self.give(it.output(), result);
        Ok(())
    }
}
