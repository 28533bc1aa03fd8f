//! Queries, and statements that change rows.

use sqlparser::tokenizer::Token;

use super::{Named, Translator, refuse};
use crate::Done;
use crate::sql::names;
use crate::sql::tree::{self, Node, among, at_commas, last_name, position, word};

const CLAUSES: &str = "SELECT INSERT UPDATE DELETE SET OUTPUT VALUES FROM WHERE GROUP HAVING ORDER \
    UNION EXCEPT INTERSECT";
const JOINS: &str = "INNER LEFT RIGHT FULL OUTER CROSS JOIN";
/// Hints that change no result.
const HINTS: &str = "NOLOCK TABLOCK TABLOCKX ROWLOCK READUNCOMMITTED HOLDLOCK UPDLOCK";

/// Cuts before each of `words`.
fn cut_before<'n>(nodes: &'n [Node], words: &str) -> Vec<&'n [Node]> {
    nodes
        .chunk_by(|_, next| !among(&next.word, words))
        .collect()
}

/// Whether a table of a `FROM` goes by `name`.
fn is_called(table: &[Node], name: &str) -> bool {
    (0..table.len()).any(|at| last_name(&table[at..]) == name)
}

impl Translator<'_> {
    pub(super) fn clauses(&mut self, nodes: &[Node]) -> Done<String> {
        let clauses = cut_before(nodes, CLAUSES);
        let has = |wanted| clauses.iter().any(|it| among(word(it, 0), wanted));
        if has("UPDATE") && has("FROM") {
            return self.joined_update(&clauses);
        }
        let (mut sql, mut end) = (String::new(), String::new());
        for (at, clause) in clauses.iter().enumerate() {
            let (head, mut rest) = (&clause[0], &clause[1..]);
            if at > 0 && head.word != "OUTPUT" {
                sql += &head.space;
            }
            sql += &match &*head.word {
                "SELECT" => {
                    let mut text = head.token.to_string();
                    if word(rest, 0) == "DISTINCT" {
                        (text, rest) = (text + " DISTINCT", &rest[1..]);
                    }
                    if let ("TOP", Some(count)) = (word(rest, 0), rest.get(1)) {
                        if has("UNION EXCEPT INTERSECT") {
                            return refuse("TOP with UNION");
                        }
                        (end, rest) = (
                            format!(" LIMIT {}", self.value(std::slice::from_ref(count))?.text),
                            &rest[2..],
                        );
                    }
                    text + &self.list(rest, Self::selected)?
                }
                "WITH" if rest.iter().any(|it| position(&it.inner, "UNION").is_some()) => {
                    format!("WITH RECURSIVE {}", self.phrase(rest)?)
                }
                "INSERT" => self.insert(rest)?,
                "UPDATE" => format!("{} {}", head.token, self.one_table(rest)?),
                "DELETE" if rest.is_empty() => head.token.to_string(),
                "DELETE" if !has("FROM") => format!("DELETE FROM {}", self.one_table(rest)?),
                "DELETE" => return refuse("DELETE with a join"),
                "SET" => head.token.to_string() + &self.list(rest, Self::assigned)?,
                "OUTPUT" if has("INSERT") && !has("SELECT") => {
                    end = format!(" RETURNING{}", self.list(rest, Self::returned)?);
                    String::new()
                }
                "VALUES" => head.token.to_string() + &self.list(rest, Self::row)?,
                "FROM" => head.token.to_string() + &self.list(rest, Self::joins)?,
                "ORDER" if !rest.is_empty() => {
                    format!(
                        "{} {}{}",
                        head.token,
                        rest[0].token,
                        self.list(&rest[1..], Self::ordered)?
                    )
                }
                _ => self.phrase(clause)?,
            };
        }
        Ok(sql + &end)
    }

    /// Each with the space before it, and commas between them.
    fn list(
        &mut self,
        nodes: &[Node],
        each: fn(&mut Self, &[Node]) -> Done<String>,
    ) -> Done<String> {
        let mut items = Vec::new();
        for item in at_commas(nodes) {
            let space = if item[0].space.is_empty() {
                " "
            } else {
                &item[0].space
            };
            items.push(format!("{space}{}", each(self, item)?));
        }
        Ok(items.join(","))
    }

    fn selected(&mut self, nodes: &[Node]) -> Done<String> {
        let name = |it: &Node| {
            it.text().map_or_else(
                || tree::name(std::slice::from_ref(it)).0.concat(),
                Into::into,
            )
        };
        let (value, alias) = match nodes {
            [alias, equals, value @ ..] if equals.token == Token::Eq => (value, alias),
            [value @ .., before, alias] if before.word == "AS" && alias.text().is_some() => {
                (value, alias)
            }
            [.., before, alias]
                if alias.text().is_some()
                    && (before.is_group()
                        || before.text().is_some()
                        || matches!(before.token, Token::Word(_) | Token::Number(..))) =>
            {
                (&nodes[..nodes.len() - 1], alias)
            }
            _ => return self.phrase(nodes),
        };
        if alias.word.starts_with('@') {
            return refuse("a variable");
        }
        Ok(format!(
            "{} AS {}",
            self.phrase(value)?,
            names::quoted(&name(alias), self.target)
        ))
    }

    fn assigned(&mut self, nodes: &[Node]) -> Done<String> {
        let (mut name, length) = tree::name(nodes);
        let is_plain = nodes.get(length).is_some_and(|it| it.token == Token::Eq);
        if !is_plain || nodes[0].word.starts_with('@') {
            return refuse("an assignment that is not `column = value`");
        }
        let column = self.spelled(&name.split_off(name.len() - 1), &nodes[..length]);
        let value = self.value(&nodes[length + 1..])?;
        Ok(format!("{column} = {}", self.flag(value)))
    }

    fn returned(&mut self, nodes: &[Node]) -> Done<String> {
        match (word(nodes, 0), nodes.get(2..)) {
            ("INSERTED", Some(rest)) => self.phrase(rest),
            _ => refuse("OUTPUT"),
        }
    }

    fn row(&mut self, nodes: &[Node]) -> Done<String> {
        let [row] = nodes else {
            return refuse("more than rows after VALUES");
        };
        let stored = |this: &mut Self, it: &[Node]| this.value(it).map(|it| this.flag(it));
        Ok(format!(
            "({})",
            self.list(&row.inner, stored)?.trim_start_matches(' ')
        ))
    }

    /// SQL Server and SQLite take NULL for the least value, and PostgreSQL for the greatest.
    fn ordered(&mut self, nodes: &[Node]) -> Done<String> {
        let nulls = match word(nodes, nodes.len() - 1) {
            _ if self.is_sqlite() => "",
            "DESC" => " NULLS LAST",
            _ => " NULLS FIRST",
        };
        Ok(self.phrase(nodes)? + nulls)
    }

    fn insert(&mut self, nodes: &[Node]) -> Done<String> {
        let nodes = &nodes[usize::from(word(nodes, 0) == "INTO")..];
        let Named {
            sql: table,
            key,
            length,
        } = self.table(nodes)?;
        match without_hints(&nodes[length..]) {
            // T-SQL passes over an identity column, which the others would fill.
            [] => match self.known.get(&key).filter(|it| it.identity.is_some()) {
                Some(known) => {
                    let filled = known
                        .columns
                        .iter()
                        .filter(|it| Some(&it.0) != known.identity.as_ref());
                    let names: Vec<_> =
                        filled.map(|it| names::quoted(&it.0, self.target)).collect();
                    Ok(format!("INSERT INTO {table} ({})", names.join(", ")))
                }
                None => {
                    self.inserts_by_position |= !self.known.get(&key).is_some_and(|it| it.is_made);
                    Ok(format!("INSERT INTO {table}"))
                }
            },
            [columns] if columns.is_group() => Ok(format!(
                "INSERT INTO {table} ({})",
                self.phrase(&columns.inner)?
            )),
            [other, ..] => refuse(format!("INSERT with {}", other.token)),
        }
    }

    fn joins(&mut self, nodes: &[Node]) -> Done<String> {
        let mut sql = String::new();
        // `LEFT(…)` is a function.
        let starts = |at: &usize| {
            among(word(nodes, *at), JOINS)
                && (word(nodes, *at) == "JOIN" || !nodes.get(at + 1).is_some_and(Node::is_group))
        };
        let ends = (1..nodes.len()).filter(starts).chain([nodes.len()]);
        let mut start = 0;
        for end in ends {
            let mut part = &nodes[start..end];
            if start > 0 {
                sql += &format!("{}{}", part[0].space, part[0].token);
                part = &part[1..];
            }
            if !part.is_empty() {
                let on = position(part, "ON").unwrap_or(part.len());
                sql += if start > 0 { " " } else { "" };
                sql += &self.one_table(&part[..on])?;
                if let Some(word) = part.get(on) {
                    sql += &format!("{}{}", word.space, self.phrase(&part[on..])?);
                }
            }
            start = end;
        }
        Ok(sql)
    }

    /// A table or a query in brackets, with its alias.
    fn one_table(&mut self, nodes: &[Node]) -> Done<String> {
        let Named {
            sql: table,
            key,
            length,
        } = match nodes.first() {
            Some(query) if query.is_group() && among(word(&query.inner, 0), "SELECT VALUES") => {
                Named {
                    sql: format!("({})", self.clauses(&query.inner)?),
                    key: String::new(),
                    length: 1,
                }
            }
            _ => self.table(nodes)?,
        };
        let rest = &nodes[length..];
        let (alias, rest) = match rest {
            [keyword, alias, rest @ ..] if keyword.word == "AS" => (Some(alias), rest),
            [alias, rest @ ..] if !alias.is_group() && alias.word != "WITH" => (Some(alias), rest),
            _ => (None, rest),
        };
        if let Some(other) = without_hints(rest).first() {
            return refuse(
                alias
                    .filter(|it| it.word == "APPLY")
                    .map_or(format!("{} after a table", other.token), |it| {
                        it.word.clone()
                    }),
            );
        }
        // Columns know the table by its last name, which may have gained a schema or a database.
        let last = last_name(nodes);
        let renamed = key != last && !key.ends_with(&format!(".{last}"));
        Ok(match alias {
            Some(alias) => format!("{table} AS {}", self.phrase(std::slice::from_ref(alias))?),
            None if renamed && self.qualifiers.contains(&last) => {
                format!("{table} AS {}", names::quoted(&last, self.target))
            }
            None => table,
        })
    }

    /// T-SQL may list the updated table in `FROM`, where the others would take it for a second one.
    fn joined_update(&mut self, clauses: &[&[Node]]) -> Done<String> {
        let heads: Vec<&str> = clauses.iter().map(|it| word(it, 0)).collect();
        if !matches!(
            heads[..],
            ["UPDATE", "SET", "FROM"] | ["UPDATE", "SET", "FROM", "WHERE"]
        ) {
            return refuse("UPDATE with FROM");
        }
        let (named, from) = (&clauses[0][1..], &clauses[2][1..]);
        let (mut tables, mut conditions) = (Vec::new(), Vec::new());
        for part in at_commas(from).flat_map(|it| it.split(|it| among(&it.word, "INNER JOIN"))) {
            let on = position(part, "ON").unwrap_or(part.len());
            tables.extend(Some(&part[..on]).filter(|it| !it.is_empty()));
            conditions.extend(part.get(on + 1..));
        }
        if tables.iter().chain(&conditions).any(|it| {
            position(it, "OUTER CROSS FULL").is_some()
                || among(word(it, it.len().wrapping_sub(1)), "LEFT RIGHT")
        }) {
            return refuse("UPDATE with an outer join");
        }
        conditions.extend(clauses.get(3).map(|it| &it[1..]));
        let name = last_name(named);
        let updated = match tables.iter().filter(|it| is_called(it, &name)).count() {
            0 => named,
            1 => tables.remove(
                tables
                    .iter()
                    .position(|it| is_called(it, &name))
                    .unwrap_or(0),
            ),
            _ => return refuse("UPDATE with its own table twice"),
        };
        let mut sql = format!("UPDATE {}\nSET", self.one_table(updated)?);
        sql += &self.list(&clauses[1][1..], Self::assigned)?;
        for (at, table) in tables.into_iter().enumerate() {
            sql += &format!(
                "{}{}",
                if at == 0 { "\nFROM " } else { ", " },
                self.one_table(table)?
            );
        }
        for (at, condition) in conditions.into_iter().enumerate() {
            sql += &format!(
                "{} ({})",
                if at == 0 { "\nWHERE" } else { " AND" },
                self.phrase(condition)?
            );
        }
        Ok(sql)
    }
}

fn without_hints(nodes: &[Node]) -> &[Node] {
    let are_hints =
        |it: &Node| it.is_group() && at_commas(&it.inner).all(|it| among(word(it, 0), HINTS));
    match nodes {
        [with, hints, rest @ ..] if with.word == "WITH" && are_hints(hints) => rest,
        [hints, rest @ ..] if are_hints(hints) => rest,
        _ => nodes,
    }
}
