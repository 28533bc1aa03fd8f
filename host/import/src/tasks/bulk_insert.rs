//! The Bulk Insert task.

use indexmap::IndexMap;

use crate::convert::Converter;
use crate::document::{Table, Value, plain};
use crate::expression::{allow_expressions, literal, operand};
use crate::sql::{Source, Target, names};
use crate::types::{Column, Type, declared};
use crate::xml::Element;
use crate::{Done, locale};

/// The text of a terminator, which is saved as `Comma {,}`, `{CR}{LF}` or itself.
fn terminator(data: &Element, name: &str, default: &str) -> String {
    let shown = Some(data.get(name))
        .filter(|it| !it.is_empty())
        .unwrap_or(default);
    let signs = [
        ("{CR}", "\r"),
        ("{LF}", "\n"),
        ("Tab {t}", "\t"),
        ("{t}", "\t"),
        (r"\t", "\t"),
        (r"\n", "\r\n"),
    ];
    let text = signs
        .iter()
        .fold(shown.to_owned(), |text, (from, to)| text.replace(from, to));
    let named = text.split_once(" {").and_then(|it| it.1.strip_suffix('}'));
    named.unwrap_or(&text).to_owned()
}

fn field_end(data: &Element) -> String {
    terminator(data, "FieldTerminator", "\t")
}

fn row_end(data: &Element) -> String {
    terminator(data, "RowTerminator", "\r\n")
}

/// The options of the statement, each with its value or `""`.
fn options(data: &Element) -> Done<IndexMap<&'static str, String>> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    // To the server, `\n` means CR and LF.
    let escaped = |text: String| match &*text {
        "\n" => quoted("0x0a"),
        _ => quoted(
            &text
                .replace("\r\n", r"\n")
                .replace('\r', r"\r")
                .replace('\t', r"\t"),
        ),
    };
    let mut options = IndexMap::from([
        ("CHECK_CONSTRAINTS", String::new()),
        ("CODEPAGE", quoted("RAW")),
        ("MAXERRORS", "0".into()),
    ]);
    for (name, value) in &data.attributes {
        let (option, value) = match (&**name, &**value) {
            (
                "SourceConnectionName"
                | "DestinationConnectionName"
                | "DestinationTableName"
                | "SortedData",
                _,
            )
            | ("DataFileType", "DTSBulkInsert_DataFileType_Char")
            | ("CheckConstraints", "True")
            | ("FormatFile", _) => continue,
            ("CheckConstraints", _) => {
                options.shift_remove("CHECK_CONSTRAINTS");
                continue;
            }
            (_, "False" | "0" | "") => continue,
            ("DataFileType", "DTSBulkInsert_DataFileType_WideChar") => {
                ("DATAFILETYPE", quoted("widechar"))
            }
            ("UseFormatFile", _) => ("FORMATFILE", quoted(data.get("FormatFile"))),
            ("FieldTerminator", _) => ("FIELDTERMINATOR", escaped(field_end(data))),
            ("RowTerminator", _) => ("ROWTERMINATOR", escaped(row_end(data))),
            ("CodePage", _) => ("CODEPAGE", quoted(value)),
            ("FirstRow", _) => ("FIRSTROW", data.number(name).to_string()),
            ("LastRow", _) => ("LASTROW", data.number(name).to_string()),
            ("BatchSize", _) => ("BATCHSIZE", data.number(name).to_string()),
            ("MaximumErrors", _) => ("MAXERRORS", data.number(name).to_string()),
            ("KeepNulls", _) => ("KEEPNULLS", String::new()),
            ("KeepIdentity", _) => ("KEEPIDENTITY", String::new()),
            ("TableLock", _) => ("TABLOCK", String::new()),
            ("FireTriggers", _) => ("FIRE_TRIGGERS", String::new()),
            _ => {
                return Err(format!(
                    "carry over the option `{name}` of this bulk insert"
                ));
            }
        };
        options.insert(option, value);
    }
    Ok(options)
}

impl Converter<'_> {
    pub fn bulk_insert(&mut self, task: &Element) -> Done<Table> {
        allow_expressions(task, &[])?;
        let data = task.data();
        let database = self.manager(data.get("DestinationConnectionName"))?;
        let file = self.manager(data.get("SourceConnectionName"))?;
        let connection = self.database(database)?;
        let table = self.table_name(database, data.get("DestinationTableName"))?;
        match self.target {
            Target::SqlServer => self.bulk_statement(data, file, &connection, &table),
            _ => self.bulk_flow(data, file, &connection, &table),
        }
    }

    /// SSIS has the server read the file, by this same statement.
    fn bulk_statement(
        &mut self,
        data: &Element,
        file: &Element,
        connection: &str,
        table: &[String],
    ) -> Done<Table> {
        let option = |(name, value): (&str, String)| match value.is_empty() {
            true => name.into(),
            false => format!("{name} = {value}"),
        };
        let options: Vec<_> = options(data)?.into_iter().map(option).collect();
        let start = format!("BULK INSERT {} FROM '", names::for_sql(table, self.target));
        let end = format!("' WITH ({})", options.join(", "));
        let source = match file.expression("ConnectionString") {
            Some(path) => Source::Expression(format!(
                r#"{} + REPLACE({}, "'", "''") + {}"#,
                literal(&start),
                operand(path),
                literal(&end)
            )),
            None => Source::Text(
                start + &file.data().get("ConnectionString").replace('\'', "''") + &end,
            ),
        };
        self.note("As in SSIS, the server reads the file of a bulk insert, so `[paths]` does not apply to it.");
        let (key, statement) = self.statement(source, &[])?;
        Ok(Table::using("sql")
            .with("connection", connection)
            .with(key, statement))
    }

    /// The file's fields go into the table's columns by position, as text for it to convert.
    fn bulk_flow(
        &mut self,
        data: &Element,
        file: &Element,
        connection: &str,
        table: &[String],
    ) -> Done<Table> {
        let options = options(data)?;
        let is_lacking = |it: &&&str| options.contains_key(**it);
        if let Some(option) = ["FORMATFILE", "LASTROW"].iter().find(is_lacking) {
            return Err(format!(
                "load this file by a flow of your own, since it has the option {option}"
            ));
        }
        let page = match (options.contains_key("DATAFILETYPE"), data.get("CodePage")) {
            (true, _) => 1200,
            (_, "OEM") => 437,
            (_, page) => page.parse().unwrap_or(file.data().number("CodePage")),
        };
        let (table, row_end) = (names::for_key(table), row_end(data));
        let fields = file.data().list("FlatFileColumns").iter();
        let columns: Vec<Column> = fields
            .map(|it| Column {
                name: it.get("ObjectName").into(),
                ty: Type::numbered(8, 0),
            })
            .collect();
        let skip = data.number("FirstRow").saturating_sub(1);
        let declared = columns.iter().map(|it| declared(&it.name, "text"));
        // The connection's columns are those of the file only if it is split in the same way.
        let first = file
            .data()
            .list("FlatFileColumns")
            .first()
            .map_or("", |it| it.get("ColumnDelimiter"));
        let agrees = field_end(data)
            .chars()
            .map(|it| format!("_x{:04X}_", u32::from(it)))
            .collect::<String>()
            == first;
        let reader = Table::using("delimited")
            .with("path", self.file(file)?)
            .with_some("encoding", locale::encoding(page)?)
            .with("delimiter", plain(&field_end(data)))
            .with("quote", "")
            .with_some(
                "row_end",
                (!["\r\n", "\n"].contains(&&*row_end)).then(|| plain(&row_end)),
            )
            .with("header", false)
            .with_some("skip", (skip > 0).then_some(skip))
            .with_some("columns", agrees.then(|| Value::list(declared)));
        if agrees {
            self.tables.entry(table.clone()).or_insert(columns);
        }
        self.note("A bulk insert checks constraints and fires triggers, and its first bad row fails the run.");
        let load = Table::using("table")
            .with("connection", connection)
            .with("table", plain(&table))
            .with("by_position", true)
            .with_some("keep_nulls", (!data.is("KeepNulls")).then_some(false))
            .with_some("keep_identity", (!data.is("KeepIdentity")).then_some(false));
        let mut flow = Table::default();
        flow.stages = vec![reader, load];
        Ok(flow)
    }
}
