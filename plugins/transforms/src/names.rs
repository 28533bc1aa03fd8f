//! Column names as a transform's keys spell them.

use feedmill_plugin_api::prelude::*;

/// The column that a key names, bare or in brackets.
pub fn position(columns: &[Column], spelling: &str) -> Result<usize> {
    find_column(columns, spelling).or_else(|_| find_column(columns, &unbracket(spelling)))
}

/// The column that `"name"` or `"name as other"` picks, and that column under its new name.
pub fn pick(columns: &[Column], spelling: &str) -> Result<(usize, Column)> {
    let whole = position(columns, spelling).map(|at| (at, columns[at].clone()));
    whole.or_else(|unknown| {
        let (old_name, name) = split_alias(spelling).ok_or(unknown)?;
        let at = position(columns, old_name)?;
        let column = columns[at].clone();
        Ok((at, Column { name, ..column }))
    })
}

/// Adds a column to an output, whose names must differ by more than case to suit a database.
pub fn add(columns: &mut Vec<Column>, column: Column) -> Result<()> {
    if column.name.is_empty() {
        return Err(Error::new("a column needs a name"));
    }
    if find_column(columns, &column.name).is_ok() {
        let name = &column.name;
        return Err(Error::new(format!(
            "there would be two columns called `{name}`"
        )));
    }
    columns.push(column);
    Ok(())
}

/// As [`pick`] and then [`add`]. Gives the position in `from`.
pub fn add_picked(columns: &mut Vec<Column>, from: &[Column], spelling: &str) -> Result<usize> {
    let (at, column) = pick(from, spelling)?;
    let help = format!("rename one: \"{} as other\"", from[at].name);
    add(columns, column).map_err(|error| error.help(help))?;
    Ok(at)
}

/// Cuts at the last `as` that is outside the brackets of the new name, and gives that name.
pub fn split_alias(spelling: &str) -> Option<(&str, String)> {
    let lower = spelling.trim_end().to_ascii_lowercase();
    let at = match lower.ends_with(']') {
        true => lower.rfind(" as [")?,
        false => lower.rfind(" as ")?,
    };
    Some((&spelling[..at], unbracket(&spelling[at + " as ".len()..])))
}

pub fn unbracket(spelling: &str) -> String {
    match Column::split_name(spelling) {
        Ok((name, "")) => name,
        _ => spelling.trim().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_spaces_brackets_and_the_word_as() {
        let columns = ["id", "Order Date", "known as", "a as b"];
        let columns = columns.map(|name| Column::new(name, Type::Int));
        for (spelling, at, name) in [
            ("ID", 0, "id"),
            ("id AS [Row Id]", 0, "Row Id"),
            ("Order Date as day", 1, "day"),
            ("[Order Date]", 1, "Order Date"),
            ("[known as] as alias", 2, "alias"),
            ("a as b", 3, "a as b"),
        ] {
            let (found, column) = pick(&columns, spelling).unwrap();
            assert_eq!((found, column.name.as_str()), (at, name));
        }
    }
}
