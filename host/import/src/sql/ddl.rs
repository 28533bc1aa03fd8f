//! `CREATE TABLE` statements for a package's destinations.

use indexmap::{IndexMap, IndexSet};

use super::{Target, names};
use crate::types::{Column, Family, Type};

pub fn type_name(ty: &Type, target: Target) -> String {
    let target = if target == Target::Native {
        Target::Postgres
    } else {
        target
    };
    let name = match (target, &*ty.column) {
        // As SQL Server does by default.
        (Target::Sqlite, name) if ty.family == Family::Text => {
            return format!("{name} COLLATE NOCASE");
        }
        (Target::Postgres, _) if ty.length > 0 => return format!("varchar({})", ty.length),
        (Target::SqlServer, _) if ty.cast.starts_with("DT_STR") => {
            return format!("varchar({})", ty.length);
        }
        (Target::SqlServer, _) if ty.length > 0 => return format!("nvarchar({})", ty.length),
        (Target::SqlServer, "text") => "nvarchar(max)",
        (Target::SqlServer, "bool") => "bit",
        (Target::SqlServer, "timestamp") => "datetime2",
        (Target::SqlServer, "timestamptz") => "datetimeoffset",
        (Target::SqlServer, "uuid") => "uniqueidentifier",
        (Target::SqlServer, "bytes") => "varbinary(max)",
        (Target::SqlServer, same) => same,
        (_, "bool") => "boolean",
        (_, "money") => "decimal(19,4)",
        (Target::Postgres, "tinyint") => "smallint",
        (Target::Postgres, "float") => "double precision",
        (Target::Postgres, "bytes") => "bytea",
        (Target::Sqlite, "int") => "int4",
        (Target::Sqlite, "real") => "float4",
        (Target::Sqlite, "float") => "real",
        (Target::Sqlite, "bytes") => "blob",
        (_, same) => same,
    };
    name.to_owned()
}

/// `tables` go by their names as the key `table` spells them, for which `target` tells the
/// database. Those that the package has `made` need only their schemas.
pub fn script(
    tables: &IndexMap<String, Vec<Column>>,
    made: &[String],
    target: impl Fn(&str) -> Target,
) -> String {
    let mut statements = IndexSet::new();
    for (name, columns) in tables {
        let (parts, target) = (names::parts(name), target(name));
        if let (Target::Postgres | Target::Native, [schema, _]) = (target, &parts[..]) {
            statements.insert(format!(
                "CREATE SCHEMA IF NOT EXISTS {};\n",
                names::quoted(schema, target)
            ));
        }
        if made.contains(name) {
            continue;
        }
        let column = |it: &Column| {
            format!(
                "    {} {}",
                names::quoted(&it.name, target),
                type_name(&it.ty, target)
            )
        };
        let (name, columns) = (
            names::for_sql(&parts, target),
            columns.iter().map(column).collect::<Vec<_>>().join(",\n"),
        );
        statements.insert(match target {
            Target::SqlServer => format!(
                "IF OBJECT_ID(N'{}') IS NULL CREATE TABLE {name} (\n{columns}\n);\n",
                name.replace('\'', "''")
            ),
            _ => format!("CREATE TABLE IF NOT EXISTS {name} (\n{columns}\n);\n"),
        });
    }
    let statements = statements.into_iter().collect::<Vec<_>>().join("\n");
    format!(
        "-- The tables that the package loads. It does not record their keys, identities or defaults.\n\n{statements}"
    )
}
