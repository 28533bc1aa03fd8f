//! The Flat File source.

use super::Layout;
use super::unescaped;
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::literal;
use crate::flow::Flow;
use crate::flow::component::{Component, Disposition, columns, external, lineage};
use crate::flow::computed::tolerant;
use crate::flow::errors::no_rows;
use crate::flow::stream::Stream;
use crate::types::{Family, Type, declared};
use crate::xml::Element;

impl<'a> Flow<'a, '_> {
    pub fn flat_file_source(&mut self, it: Component<'a>) -> Done<()> {
        let manager = self.package.manager(it.connection())?;
        let (layout, output) = (Layout::of(manager)?, it.output());
        if layout.row_end.is_empty() {
            return Err("give this file's rows an end, since `fixed` reads lines".into());
        }
        // With RetainNulls, SSIS takes `""` for NULL too.
        let empties_are_null =
            it.is("RetainNulls") && !layout.quote.is_empty() && !layout.is_fixed();
        let (mut stream, mut specs, mut values) = (Stream::default(), Vec::new(), Vec::new());
        let (mut types, mut redirected, mut fatal) = (Vec::new(), false, Vec::new());
        for field in layout.fields {
            let wanted = field.get("ObjectName");
            let column = columns(output)
                .iter()
                .find(|it| external(output, it).get("name") == wanted);
            let name = stream.add(
                column.map_or("", lineage),
                column.map_or(wanted, |it| it.get("name")),
            );
            let mut ty = Type::numbered(8, 0);
            if let Some(column) = column {
                if crate::xml::is_true(column.property("UseBinaryFormat")) {
                    return Err("read a column that is kept in binary form".into());
                }
                let (own, mut term) = (Type::of(column), self.term(&name));
                let is_emptied = empties_are_null && own.family == Family::Text;
                if is_emptied {
                    term = format!(r#"({term} == "" ? NULL : {term})"#);
                }
                let disposition = if own.family == Family::Text {
                    Disposition::on_truncation(column)
                } else {
                    Disposition::on_error(column)
                };
                if is_emptied && disposition != Disposition::Ignore {
                    values.push((name.clone(), term.clone()));
                }
                match disposition {
                    Disposition::Ignore => {
                        let text = if own.is_number() && !it.is("RetainNulls") {
                            format!(r#"(TRIM({term}) == "" ? "0" : {term})"#)
                        } else {
                            term
                        };
                        values.push((
                            name.clone(),
                            tolerant(self.conversion(it, &text, &ty, column)?, column),
                        ));
                    }
                    Disposition::Redirect => (ty, redirected) = (own, true),
                    Disposition::Fail => {
                        fatal.push(literal(&name));
                        ty = own;
                    }
                }
            }
            let width = field.number("ColumnWidth");
            specs.push(match layout.is_fixed() {
                true => Value::pairs(
                    Table::default()
                        .with("name", plain(&name))
                        .with("type", &ty.column)
                        .with_some("width", (width > 0).then_some(width))
                        .keys,
                ),
                false => declared(&name, &ty.column).into(),
            });
            types.push(ty);
        }
        self.has_empty_dates |= !it.is("RetainNulls") && types.iter().any(Type::is_dated);
        let file_name = it.property("FileNameColumnName");
        let file_column = columns(output)
            .iter()
            .find(|it| !file_name.is_empty() && it.get("name") == file_name);
        let file_column = file_column.map(|it| plain(&stream.add(lineage(it), file_name)));
        let reader = self
            .reader(it, manager, &layout, &types)?
            .with_some("file_column", file_column)
            .with("columns", Value::List(specs));
        let name = self.stage(it.name(), reader, &Stream::default());
        let stream = self.derive(&format!("{name} types"), &stream.at(name.clone()), values);
        self.give(output, stream);
        if redirected || self.is_read(it.error_output()) {
            self.rejects(it, &name, fatal);
        }
        Ok(())
    }

    fn reader(
        &mut self,
        it: Component,
        manager: &Element,
        layout: &Layout,
        types: &[Type],
    ) -> Done<Table> {
        let data = layout.data;
        let named = data.is("ColumnNamesInFirstDataRow");
        let skip = [
            data.number("HeaderRowsToSkip"),
            named.into(),
            data.number("DataRowsToSkip"),
        ]
        .into_iter()
        .fold(0, u32::saturating_add);
        let lines = |end: &str| matches!(end, "\r\n" | "\n" | "\r");
        let header_end = unescaped(data.get("HeaderRowDelimiter"));
        if data.number("HeaderRowsToSkip") > 0
            && !lines(&header_end)
            && header_end != layout.row_end
        {
            return Err(
                "pass over this file's header rows, which end in another way than its rows".into(),
            );
        }
        if !layout.quote.is_empty()
            && !layout.fields.iter().all(|it| it.is("TextQualified"))
            && !layout.is_fixed()
        {
            self.package.note("Quotes count in every column of a file, also where the package has TextQualified off.");
        }
        let may_be_short = layout.quote.is_empty()
            && data.get("AlwaysCheckForRowDelimiters") != "False"
            && layout.fields.len() > 1;
        let plugin = if layout.is_fixed() {
            "fixed"
        } else if may_be_short {
            "ragged"
        } else {
            "delimited"
        };
        if plugin == "delimited" && layout.fields.len() > 1 {
            self.package.note("In a file with quotes, a row with too few fields is a bad row. `ragged` takes such rows, if no value spans lines.");
        }
        self.package.note("A row with too many fields is a bad row, and so is a number with more decimals than its column. An empty date is NULL.");
        let mut reader = Table::using(plugin)
            .with("path", self.package.file(manager)?)
            .with_some("encoding", layout.encoding.as_ref());
        if layout.is_fixed() {
            reader = reader.with("trim", false);
        } else {
            // SSIS takes columns by position, whatever the header calls them.
            reader = reader
                .with("delimiter", layout.delimiter())
                .with_some("quote", Some(&layout.quote).filter(|it| *it != "\""))
                .with("header", false);
        }
        reader = reader
            .with_some(
                "row_end",
                (!lines(&layout.row_end)).then(|| plain(&layout.row_end)),
            )
            .with_some("skip", (skip > 0).then_some(skip));
        if types
            .iter()
            .any(|it| it.is_dated() || it.family == Family::Fraction)
        {
            let locale = self.package.locale(if it.0.number("localeId") > 0 {
                it.0
            } else {
                data
            })?;
            let mark = if locale.decimal_comma { "," } else { "." };
            reader = reader.with_some(
                "decimal",
                types
                    .iter()
                    .any(|it| it.family == Family::Fraction)
                    .then_some(mark),
            );
            reader = reader.with_some(
                "date_format",
                locale
                    .date_format
                    .filter(|_| types.iter().any(Type::is_dated)),
            );
        }
        Ok(reader
            .with("keep_blank", true)
            .with_some("fill_null", (!it.is("RetainNulls")).then_some(true)))
    }

    /// The error output. A row that is bad in one of the `fatal` columns still fails the run.
    fn rejects(&mut self, it: Component<'a>, reader: &str, fatal: Vec<String>) {
        let (output, mut rejects) = (
            it.error_output(),
            Stream::default().at(format!("{reader}.rejects")),
        );
        for name in ["file", "line", "column", "reason"] {
            rejects.add("", name);
        }
        let text = columns(output)
            .iter()
            .find(|it| it.get("specialFlags").is_empty());
        rejects.add(text.map_or("", lineage), "text");
        if !fatal.is_empty() {
            let filter =
                Table::using("filter").with("where", format!("[column] IN ({})", fatal.join(", ")));
            let bad = self.pass(&format!("{reader} failures"), filter, &rejects);
            self.forbid(
                &format!("{reader} failed rows"),
                &bad,
                &format!("{reader} has bad values in columns that are not redirected"),
            );
        } else if !self.is_read(output) {
            self.stage(&format!("{reader} dropped"), no_rows(), &rejects);
        }
        self.give_errors(it, output, rejects);
    }
}
