//! Statements that make and drop tables, and the `IF`s that guard them.

use sqlparser::tokenizer::Token;

use super::{Named, Translator, refuse};
use crate::Done;
use crate::sql::names;
use crate::sql::tree::{self, Node, among, at_commas, position, word};
use crate::types::Family;

/// A type of T-SQL.
pub struct SqlType {
    /// In the new database, with its size.
    pub name: String,
    pub family: Family,
    /// The numbers in its brackets. `max` has none.
    pub sizes: Vec<u32>,
    /// How many nodes it takes.
    pub length: usize,
}

/// Whether the condition of an `IF` holds when a table exists, and the table's last name.
fn existence(condition: &[Node]) -> Option<(bool, String)> {
    let words: Vec<&str> = condition.iter().map(|it| &*it.word).collect();
    let all = tree::descendants(condition);
    let lists_tables = |it: &&Node| among(&it.word, "SYS SYSOBJECTS INFORMATION_SCHEMA OBJECT_ID");
    let exists = match words[..] {
        ["OBJECT_ID", "", "IS", "NOT", "NULL"] | ["EXISTS", ""] => true,
        ["OBJECT_ID", "", "IS", "NULL"] | ["NOT", "EXISTS", ""] => false,
        _ => return None,
    };
    let texts = all.iter().filter_map(|it| it.text());
    let mut names = texts.filter(|it| !among(&it.to_uppercase(), "U DBO"));
    let table = names::parts(names.next()?).pop()?.to_lowercase();
    (all.iter().any(lists_tables) && names.next().is_none()).then_some((exists, table))
}

/// Takes one statement, or those from a `BEGIN` to its `END`.
fn block<'n>(rest: &mut &'n [&'n [Node]]) -> Done<&'n [&'n [Node]]> {
    let is = |it: &[Node], wanted| it.len() == 1 && word(it, 0) == wanted;
    let (inside, length) = match rest.first() {
        Some(first) if is(first, "BEGIN") => {
            let end = rest.iter().position(|it| is(it, "END"));
            end.map(|end| (1..end, end + 1))
        }
        first => first.map(|_| (0..1, 1)),
    }
    .ok_or("it has an IF that does not end")?;
    let block = &rest[inside];
    *rest = &rest[length..];
    Ok(block)
}

impl Translator<'_> {
    /// An `IF` that only asks whether a table is there. It takes its branches from `rest`.
    pub(super) fn conditional<'n>(
        &mut self,
        condition: &[Node],
        rest: &mut &'n [&'n [Node]],
    ) -> Done<Vec<String>> {
        let (exists, table) = existence(&condition[1..]).ok_or("it has IF")?;
        let (mut if_there, mut if_missing) = (block(rest)?, &[][..]);
        if rest.first().is_some_and(|it| word(it, 0) == "ELSE") {
            *rest = &rest[1..];
            if_missing = block(rest)?;
        }
        if !exists {
            std::mem::swap(&mut if_there, &mut if_missing);
        }
        let only = |block: &[&'n [Node]]| -> Done<Option<(&'n str, &'n [Node])>> {
            let is_about_it =
                |it: &[Node]| word(it, 1) == "TABLE" && tree::last_name(&it[2..]) == table;
            let block: Vec<_> = block.iter().filter(|it| word(it, 0) != "PRINT").collect();
            match block[..] {
                [] => Ok(None),
                [&it] if is_about_it(it) => Ok(Some((word(it, 0), it))),
                _ => refuse("IF"),
            }
        };
        const UNLESS: &str = "IF NOT EXISTS ";
        Ok(match (only(if_there)?, only(if_missing)?) {
            (Some(("DROP", drop)), None) => vec![self.drop(&drop[2..], "IF EXISTS ")?],
            (None, Some(("CREATE", create))) => vec![self.create(create, UNLESS)?],
            (Some(("TRUNCATE", truncate)), Some(("CREATE", create))) => {
                let create = self.create(create, UNLESS)?;
                [create]
                    .into_iter()
                    .chain(self.statement(truncate)?)
                    .collect()
            }
            _ => return refuse("IF"),
        })
    }

    pub(super) fn drop(&mut self, tables: &[Node], condition: &str) -> Done<String> {
        let mut each = Vec::new();
        for table in at_commas(tables) {
            let Named { sql, key, .. } = self.whole_table(table)?;
            self.known.entry(key).or_default().is_dropped |= condition.is_empty();
            each.push(format!("DROP TABLE {condition}{sql}"));
        }
        Ok(each.join(";\n"))
    }

    pub(super) fn create(&mut self, nodes: &[Node], condition: &str) -> Done<String> {
        let Named {
            sql: table,
            key,
            length,
        } = self.table(&nodes[2..])?;
        // What follows the columns only says where SQL Server stores them.
        let body = nodes.get(2 + length).filter(|it| it.is_group());
        let body = &body.ok_or("it has CREATE TABLE with no columns")?.inner;
        let counter = at_commas(body).find(|it| position(it, "IDENTITY").is_some());
        let identity = counter.map(|it| tree::last_name(&it[..1]));
        // In SQLite only the primary key can count.
        let counter = counter
            .filter(|_| self.is_sqlite())
            .map(|it| tree::name(it).0);
        let (mut parts, mut columns) = (Vec::new(), Vec::new());
        for part in at_commas(body) {
            let is_column = !among(word(part, 0), "CONSTRAINT PRIMARY UNIQUE FOREIGN CHECK");
            if let (Some(counter), Some(key)) = (&counter, position(part, "PRIMARY")) {
                let listed = part[key..].iter().find(|it| it.is_group() && !is_column);
                let key = listed.map_or(&part[..1], |it| &it.inner);
                if tree::name(key).0 != *counter || at_commas(key).count() > 1 {
                    return refuse("an IDENTITY that is not the primary key");
                }
                if !is_column {
                    continue;
                }
            }
            let text = match is_column {
                true => self.column(part, &mut columns)?,
                false => self.constraints(part)?,
            };
            parts.push(format!("{}{}", part[0].space, text.trim_start()));
        }
        let known = self.known.entry(key).or_default();
        (known.columns, known.identity, known.is_made) = (columns, identity, true);
        Ok(format!(
            "CREATE TABLE {condition}{table} ({})",
            parts.join(",")
        ))
    }

    fn column(&mut self, nodes: &[Node], columns: &mut Vec<(String, Family)>) -> Done<String> {
        let (name, ty) = (tree::name(&nodes[..1]).0, self.sql_type(&nodes[1..])?);
        columns.push((name.concat().to_lowercase(), ty.family));
        let (name, rest) = (self.spelled(&name, &nodes[..1]), &nodes[1 + ty.length..]);
        let Some(at) = position(rest, "IDENTITY") else {
            let case = if self.is_sqlite() && ty.family == Family::Text {
                " COLLATE NOCASE"
            } else {
                ""
            };
            return Ok(format!(
                "{name} {}{case}{}",
                ty.name,
                self.constraints(rest)?
            ));
        };
        let steps = rest.get(at + 1).filter(|it| it.is_group());
        let mut numbers = steps.iter().flat_map(|it| &it.inner);
        if numbers.any(|it| !among(&it.token.to_string(), "1 ,")) {
            return refuse("an IDENTITY that does not count from 1");
        }
        if self.is_sqlite() {
            return Ok(format!("{name} INTEGER PRIMARY KEY"));
        }
        let before = self.constraints(&rest[..at])?;
        let after = self.constraints(&rest[at + 1 + usize::from(steps.is_some())..])?;
        Ok(format!(
            "{name} {} GENERATED BY DEFAULT AS IDENTITY{before}{after}",
            ty.name
        ))
    }

    fn constraints(&mut self, mut nodes: &[Node]) -> Done<String> {
        let mut sql = String::new();
        while let Some((node, rest)) = nodes.split_first() {
            let (text, length) = match &*node.word {
                "CLUSTERED" | "NONCLUSTERED" | "ASC" | "DESC" => (String::new(), 0),
                "CONSTRAINT" | "WITH" | "ON" if !among(word(rest, 0), "DELETE UPDATE") => {
                    (String::new(), 1)
                }
                "NOT" | "NULL" | "PRIMARY" | "FOREIGN" | "KEY" | "UNIQUE" => (node.word.clone(), 0),
                "REFERENCES" => {
                    let table = self.table(rest)?;
                    (format!("REFERENCES {}", table.sql), table.length)
                }
                "DEFAULT" | "CHECK" => {
                    let end = position(
                        rest.get(1..).unwrap_or_default(),
                        "NOT NULL PRIMARY UNIQUE CONSTRAINT CHECK",
                    );
                    let length = end.map_or(rest.len(), |end| end + 1);
                    let value = self.value(&rest[..length])?;
                    (format!("{} ({})", node.word, self.flag(value)), length)
                }
                _ if node.is_group() => {
                    let names =
                        at_commas(&node.inner).map(|it| self.spelled(&tree::name(it).0, &it[..1]));
                    (format!("({})", names.collect::<Vec<_>>().join(", ")), 0)
                }
                _ => return refuse(&node.token),
            };
            if !text.is_empty() {
                sql += &format!(" {text}");
            }
            nodes = rest.get(length..).unwrap_or_default();
        }
        Ok(sql)
    }

    pub(super) fn sql_type(&self, nodes: &[Node]) -> Done<SqlType> {
        use Family::*;
        let Some(Token::Word(word)) = nodes.first().map(|it| &it.token) else {
            return refuse("no type where one belongs");
        };
        let group = nodes.get(1).filter(|it| it.is_group());
        let sizes = group.iter().flat_map(|it| &it.inner);
        let sizes: Vec<u32> = sizes.flat_map(|it| it.token.to_string().parse()).collect();
        let size = |at: usize, default| sizes.get(at).copied().unwrap_or(default);
        let (name, family) = match &*word.value.to_lowercase() {
            "varchar" | "nvarchar" | "char" | "nchar" if !sizes.is_empty() => {
                (format!("varchar({})", size(0, 1)), Text)
            }
            "varchar" | "nvarchar" | "char" | "nchar" | "text" | "ntext" => ("text".into(), Text),
            "datetime" | "datetime2" | "smalldatetime" => ("timestamp".into(), Timestamp),
            "date" => ("date".into(), Date),
            "time" => ("time".into(), Other),
            "bit" => ("boolean".into(), Other),
            "uniqueidentifier" => ("uuid".into(), Other),
            "money" | "smallmoney" => ("decimal(19,4)".into(), Fraction),
            "decimal" | "numeric" => (format!("decimal({},{})", size(0, 18), size(1, 0)), Fraction),
            "float" => ("double precision".into(), Fraction),
            "real" => ("real".into(), Fraction),
            "tinyint" | "smallint" => ("smallint".into(), Integer),
            "int" | "integer" => ("int".into(), Integer),
            "bigint" => ("bigint".into(), Integer),
            other => return refuse(format!("the type {other}")),
        };
        let length = 1 + usize::from(group.is_some());
        Ok(SqlType {
            name,
            family,
            sizes,
            length,
        })
    }
}
