//! The Execute SQL task.

use crate::Done;
use crate::convert::Converter;
use crate::document::{Table, Value};
use crate::expression::{allow_expressions, operand, reference, template};
use crate::sql::{Source, Target, ddl, text, tree};
use crate::types::{Family, Type};
use crate::xml::Element;

/// Whether its SQL is nothing but a comment, as in a task that only anchors constraints.
pub fn is_comment(task: &Element) -> bool {
    let sql = task.data().get("SqlStatementSource");
    !sql.is_empty()
        && text::words(sql).is_empty()
        && task.expression("SqlStatementSource").is_none()
}

impl Converter<'_> {
    /// The text of the file that a connection names, which is looked for beside the package.
    fn sql_file(&mut self, connection: &str) -> Done<String> {
        let manager = self.manager(connection)?;
        allow_expressions(manager, &[])?;
        let path = manager.data().get("ConnectionString");
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let file = self.project.spelling(name);
        let file = file.ok_or_else(|| {
            format!("put the SQL file `{name}` beside the package, and import it again")
        })?;
        self.note(format!(
            "The SQL of `{file}` is written in, and a run does not read it."
        ));
        self.project
            .text(file)
            .map_err(|cause| format!("mend `{file}`: {cause}"))
    }

    pub fn execute_sql(&mut self, task: &Element) -> Done<Table> {
        allow_expressions(task, &["SqlStatementSource", "TimeOut"])?;
        let data = task.data();
        let manager = self.manager(data.get("Connection"))?;
        let written = data.get("SqlStatementSource");
        let source = match (
            data.get("SqlStmtSourceType"),
            task.expression("SqlStatementSource"),
        ) {
            ("" | "DirectInput", None) => Source::Text(written.into()),
            ("" | "DirectInput", Some(expression)) => Source::Expression(expression.into()),
            ("FileConnection", None) => Source::Text(self.sql_file(written)?),
            ("Variable", None) => Source::variable(written),
            _ => {
                return Err(
                    "put this task's SQL in `sql`, since the package keeps it elsewhere".into(),
                );
            }
        };
        let sketch = self.sketch_of(&source);
        let sql = Table::using("sql").with("connection", self.database_for(manager, &sketch)?);
        let by_name = manager.get("CreationName").starts_with("ADO.NET");
        let mut bindings: Vec<&Element> = data.all("ParameterBinding").collect();
        // OLE DB and ODBC take parameters in the order of their numbers, or else of this list.
        if bindings
            .iter()
            .all(|it| it.get("ParameterName").parse::<u32>().is_ok())
        {
            bindings.sort_by_key(|it| it.number("ParameterName"));
        }
        // One with no `?` to stand for sets nothing.
        if let (Source::Text(sql), false) = (&source, by_name || data.is("IsStoredProc")) {
            bindings.truncate(text::pieces(sql).filter(|it| *it == "?").count());
        }
        let (mut parameters, mut outputs, mut into_row) = (Vec::new(), Vec::new(), Vec::new());
        for binding in bindings {
            let variable = binding.get("DtsVariableName");
            let name = if by_name {
                binding.get("ParameterName").trim_start_matches('@')
            } else {
                ""
            };
            let value = match binding.get("ParameterDirection") {
                // As a DBDATE, a time is cut to its day.
                "" | "Input" if binding.number("DataType") == 133 && !by_name => {
                    template(&format!("(DT_DBDATE){}", operand(&self.read(variable)?)))
                }
                "" | "Input" => template(&self.read(variable)?),
                _ if by_name || self.target != Target::SqlServer => {
                    return Err("select the values of this SQL's output parameters, and take them by `into_row`".into());
                }
                _ => {
                    let ty = Type::numbered(binding.number("DataType"), 0);
                    let local = format!("@output{}", outputs.len() + 1);
                    outputs.push((local.clone(), ddl::type_name(&ty, Target::SqlServer)));
                    into_row.push((self.write(variable)?, Value::from(outputs.len() as u32)));
                    local
                }
            };
            parameters.push((name.to_owned(), value));
        }
        let source = match source {
            Source::Text(procedure) if data.is("IsStoredProc") => {
                let arguments: Vec<_> = parameters
                    .iter()
                    .map(|(name, _)| format!("@{name} = @{name}"))
                    .collect();
                Source::Text(format!("EXEC {procedure} {}", arguments.join(", ")))
            }
            source => source,
        };
        let bare = text::needs_no_transaction(&sketch)?;
        let (key, mut statement) = self.statement(source, &parameters)?;
        let has_result = !matches!(data.get("ResultType"), "" | "ResultSetType_None");
        let results: Vec<&Element> = data.all("ResultBinding").filter(|_| has_result).collect();
        if !results.is_empty() && tree::has_several_results(&sketch) {
            return Err(
                "keep one result of this SQL, since SSIS takes the first and feedmill the last"
                    .into(),
            );
        }
        if !outputs.is_empty() {
            if !results.is_empty() || text::has_batches(&statement) {
                return Err("take both the output parameters and the result of this SQL".into());
            }
            let declared: Vec<_> = outputs
                .iter()
                .map(|(name, ty)| format!("{name} {ty}"))
                .collect();
            let names: Vec<_> = outputs.into_iter().map(|it| it.0).collect();
            statement = format!(
                "DECLARE {};\n{}\nSELECT {}",
                declared.join(", "),
                statement.trim_end(),
                names.join(", ")
            );
        }
        let (mut sql, mut emptied) = (sql.with(key, statement), Vec::new());
        for result in results {
            let (name, variable) = (result.get("ResultName"), result.get("DtsVariableName"));
            match data.get("ResultType") {
                "ResultSetType_Rowset" => sql = sql.with("into", self.write(variable)?),
                "ResultSetType_SingleRow" => {
                    let written = self.write(variable)?;
                    let held = &self.variables.all[self.variables.find(variable)?];
                    if held.is_table() {
                        return Err("take this value into a variable that is no Object".into());
                    } else if held.ty().family == Family::Text {
                        emptied.push((
                            written.clone(),
                            format!(r#"COALESCE({}, "")"#, reference(&written)),
                        ));
                    } else {
                        self.note("A NULL from SQL stays NULL in a variable that is not text, where SSIS fails.");
                    }
                    // ODBC counts columns from 1, and the others from 0.
                    let offset = u32::from(manager.get("CreationName") != "ODBC");
                    let place = name
                        .parse::<u32>()
                        .map_or_else(|_| name.into(), |at| Value::from(at.saturating_add(offset)));
                    into_row.push((written, place));
                }
                _ => return Err("take the XML result of this SQL in another way".into()),
            }
        }
        if bare {
            self.note("SQL that cannot run in a transaction, or ends one, commits the run so far.");
        }
        let into_row = (!into_row.is_empty()).then(|| Value::pairs(into_row));
        let sql = sql
            .with_some("into_row", into_row)
            .with_some("transaction", bare.then_some(false));
        Ok(match emptied.is_empty() {
            true => sql,
            // A variable of SSIS holds no NULL.
            false => Table::holding(vec![sql, Table::setting(emptied)]),
        })
    }
}
