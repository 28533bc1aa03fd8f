//! The Excel source and destination.

use std::sync::LazyLock;

use regex::Regex;

use super::Flow;
use super::component::{Component, Disposition, columns, external};
use crate::Done;
use crate::connections::setting;
use crate::document::{Table, Value, plain};
use crate::expression::{allow_expressions, template};
use crate::sql::Source;
use crate::types::{Family, Type, declared};
use crate::xml::Element;

/// A query that only names columns of one sheet or range.
static PLAIN_QUERY: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:\w+|\[[^\]]+\]|`[^`]+`)";
    let pattern = format!(
        r"(?i)^\s*select\s+(\*|{name}(?:\s*,\s*{name})*)\s+from\s+[\[`]([^\]`]+)[\]`]\s*;?\s*$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The driver makes up names for headings that are missing, and changes those that have a dot.
fn is_made_up(name: &str) -> bool {
    name.contains('#')
        || name
            .strip_prefix('F')
            .is_some_and(|it| it.parse::<u32>().is_ok())
}

struct Place {
    path: String,
    sheet: String,
    range: Option<String>,
    has_header: bool,
    /// The component knows every column there, in order.
    is_whole: bool,
}

impl<'a> Flow<'a, '_> {
    fn place(&mut self, it: Component<'a>, manager: &Element) -> Done<Place> {
        allow_expressions(manager, &["ExcelFilePath"])?;
        let text = manager.data().get("ConnectionString");
        let saved = setting(text, &["data source"]).unwrap_or("");
        let path = self
            .package
            .path(manager, "ExcelFilePath", saved.trim_matches('"'))?;
        let query = match it.property("AccessMode") {
            "2" => Some(self.source(it, "SqlCommand")),
            "3" => Some(Source::variable(it.property("SqlCommandVariable"))),
            _ => None,
        };
        let (table, is_whole) = match (&query, it.property("AccessMode")) {
            (None, "1") => (Source::variable(it.property("OpenRowsetVariable")), true),
            (None, _) => (self.table_property(it), true),
            (Some(Source::Text(sql)), _) if let Some(found) = PLAIN_QUERY.captures(sql) => {
                (Source::Text(found[2].into()), &found[1] == "*")
            }
            _ => return Err("name the sheet, and do the rest of this query by stages".into()),
        };
        let (sheet, range) = match table {
            Source::Text(table) => {
                let table = table
                    .replace("''", "\0")
                    .replace('\'', "")
                    .replace('\0', "'");
                let (sheet, range) = table.rsplit_once('$').unwrap_or((&table, ""));
                if !table.contains('$') {
                    self.package.note("A table of a workbook is taken to be the whole sheet of its name, and not a named range.");
                }
                let is_cells = range.contains(':')
                    && range
                        .chars()
                        .all(|it| it.is_ascii_alphanumeric() || it == ':');
                if sheet.is_empty() || !(range.is_empty() || is_cells) {
                    return Err("name the sheet, and give its cells as `range`".into());
                }
                (plain(sheet), is_cells.then(|| range.to_owned()))
            }
            Source::Expression(table) => {
                let table = self.package.expression(&table)?;
                (
                    template(&format!(r#"REGEX_EXTRACT({table}, "^'?(.*?)[$]?'?$")"#)),
                    None,
                )
            }
        };
        let has_header = !text.to_uppercase().contains("HDR=NO");
        Ok(Place {
            path,
            sheet,
            range,
            has_header,
            is_whole,
        })
    }

    pub fn excel_source(&mut self, it: Component<'a>) -> Done<()> {
        let (place, output) = (
            self.place(it, self.package.manager(it.connection())?)?,
            it.output(),
        );
        let used = || columns(output).iter().map(|it| external(output, it));
        let by_name = place.has_header && !used().any(|it| is_made_up(it.get("name")));
        let read: Vec<&Element> = match by_name {
            true => used().collect(),
            false if place.is_whole => output.list("externalMetadataColumns").iter().collect(),
            false => return Err("name the columns of this sheet as its header has them".into()),
        };
        // Text that may be too long is read whole, for its column to cut it or set it aside.
        let read_as = |outer: &Element| {
            let column = columns(output)
                .iter()
                .find(|it| std::ptr::eq(external(output, it), outer));
            match column.map(|it| (Type::of(outer), Disposition::on_truncation(it))) {
                Some((ty, on_truncation))
                    if ty.family != Family::Text || on_truncation == Disposition::Fail =>
                {
                    ty
                }
                _ => Type::numbered(8, 0),
            }
        };
        self.package.note("A cell that does not fit its column is an error, not NULL. Blank rows of a sheet are left out.");
        let specs = read
            .iter()
            .map(|it| declared(it.get("name"), &read_as(it).column));
        let excel = Table::using("excel")
            .with("path", place.path)
            .with("sheet", place.sheet)
            .with_some("range", place.range.or((!by_name).then(|| "used".into())))
            .with_some("header", (!by_name).then_some(false))
            .with_some("skip", (!by_name && place.has_header).then_some(1))
            .with("columns", Value::list(specs));
        self.source_stage(it, excel, by_name, &read_as)
    }

    pub fn excel_destination(&mut self, it: Component<'a>) -> Done<()> {
        let manager = self.package.manager(it.connection())?;
        let (place, input) = (self.place(it, manager)?, it.input());
        let outer = input.list("externalMetadataColumns").iter();
        let names: Vec<&str> = outer.map(|it| it.get("name")).collect();
        if place.range.is_some() || !place.is_whole {
            return Err(
                "write these rows to a sheet of their own, in place of some of its cells".into(),
            );
        }
        if place.has_header && names.iter().any(|name| is_made_up(name)) {
            self.doubts
                .push("name the columns of this sheet as its header has them".into());
        }
        let saved = setting(manager.data().get("ConnectionString"), &["data source"]);
        if !saved
            .unwrap_or("")
            .trim_matches('"')
            .to_lowercase()
            .ends_with(".xlsx")
        {
            self.doubts.push(
                "give this workbook the ending .xlsx, since feedmill writes no other kind".into(),
            );
        }
        self.package.note("A workbook that is added to keeps its values, and not its formatting. A formula in it is an error.");
        let stream = self.laid_out(it, &names, &mut |_, _, _, _| Ok(None))?;
        let writer = Table::using("write-excel")
            .with("path", place.path)
            .with("sheet", place.sheet)
            .with_some("header", (!place.has_header).then_some(false))
            .with("append", true);
        self.stage(it.name(), writer, &stream);
        Ok(())
    }
}
