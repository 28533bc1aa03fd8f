//! The Flat File destination.

use super::Layout;
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::template;
use crate::flow::Flow;
use crate::flow::component::Component;
use crate::sql::Source;
use crate::types::Family;

impl<'a> Flow<'a, '_> {
    pub fn flat_file_destination(&mut self, it: Component<'a>) -> Done<()> {
        let manager = self.package.manager(it.connection())?;
        let (layout, appends) = (Layout::of(manager)?, !it.is("Overwrite"));
        let (path, varies) = self.varying(|flow| flow.package.file(manager))?;
        let names: Vec<&str> = layout
            .fields
            .iter()
            .map(|it| it.get("ObjectName"))
            .collect();
        let stream = self.laid_out(it, &names, &mut |flow, name, term, ty| {
            let text = format!("(DT_WSTR,50){term}");
            let field = layout
                .fields
                .iter()
                .find(|it| layout.is_fixed() && it.get("ObjectName") == name);
            let width = field.map_or(0, |it| it.number("ColumnWidth"));
            Ok(match ty.family {
                // SSIS cuts these to their width, and gives a timestamp too small a one.
                Family::Text if width > 0 && !(1..=width).contains(&ty.length) => {
                    Some(format!("LEFT({term}, {width})"))
                }
                Family::Timestamp if width > 0 => Some(format!("LEFT({text}, {width})")),
                Family::Fraction if flow.package.locale(layout.data)?.decimal_comma => {
                    Some(format!(r#"REPLACE({text}, ".", ",")"#))
                }
                Family::Fraction if !ty.column.starts_with("decimal") => Some(text),
                Family::Timestamp | Family::Other if ty.column != "bytes" => Some(text),
                _ => None,
            })
        })?;
        if layout.is_fixed() {
            self.package.note("Text and timestamps are cut to a fixed width, and a number that is too long is an error.");
        }
        let title = match self.source(it, "Header") {
            Source::Text(text) => {
                (!text.is_empty()).then(|| plain(&text.replace('\n', &layout.row_end)))
            }
            Source::Expression(text) => Some(template(&self.package.expression(&text)?)),
        };
        let has_header = layout.data.is("ColumnNamesInFirstDataRow");
        if !appends {
            self.begin_anew(&path, varies);
        } else if has_header || title.is_some() {
            self.package
                .note("A file that is added to gets its title and header only when it is made.");
        }
        let writer = Table::using(if layout.is_fixed() {
            "write-fixed"
        } else {
            "write-csv"
        })
        .with("path", path)
        .with_some("append", appends.then_some(true))
        .with_some("encoding", layout.encoding.as_ref())
        .with_some("title", title)
        .with_some(
            "header",
            (has_header == layout.is_fixed()).then_some(has_header),
        )
        .with_some(
            "row_end",
            (layout.row_end != "\n").then(|| plain(&layout.row_end)),
        );
        let writer = match layout.is_fixed() {
            true => writer.with("columns", widths(&layout)),
            false => self.with_delimiters(writer, &layout),
        };
        self.stage(it.name(), writer, &stream);
        Ok(())
    }

    fn with_delimiters(&mut self, writer: Table, layout: &Layout) -> Table {
        let writer = writer.with_some("delimiter", Some(layout.delimiter()).filter(|it| it != ","));
        let quoted = layout.fields.iter().filter(|it| it.is("TextQualified"));
        let quoted: Vec<String> = quoted.map(|it| plain(it.get("ObjectName"))).collect();
        if layout.quote.is_empty() || quoted.is_empty() {
            return writer.with("quote", "").with("verbatim", true);
        }
        self.package
            .note("In a written file NULL has no quotes, and a quote inside a value is doubled.");
        let always = match quoted.len() == layout.fields.len() {
            true => true.into(),
            false => Value::list(quoted),
        };
        writer
            .with_some("quote", Some(&layout.quote).filter(|it| *it != "\""))
            .with("always_quote", always)
    }
}

/// SSIS pads numbers on the right, as it does text.
fn widths(layout: &Layout) -> Value {
    Value::list(layout.fields.iter().map(|field| {
        let width = Some(field.number("ColumnWidth")).filter(|it| *it > 0);
        let keys = Table::default()
            .with("name", plain(field.get("ObjectName")))
            .with_some("width", width);
        Value::pairs(keys.with("align", "left").keys)
    }))
}
