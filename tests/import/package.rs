//! Writes small packages, in the XML that SSIS saves.

/// A task or a container. `inside` holds its elements.
pub fn executable(name: &str, class: &str, attributes: &str, inside: &str) -> String {
    format!(
        r#"<DTS:Executable DTS:refId="{name}" DTS:ObjectName="{name}" DTS:CreationName="{class}" {attributes}>{inside}</DTS:Executable>"#
    )
}

pub fn package(inside: &[String]) -> String {
    let inside = format!(
        r#"<DTS:Property DTS:Name="PackageFormatVersion">8</DTS:Property>{}"#,
        inside.concat()
    );
    executable(
        "Package",
        "Microsoft.Package",
        r#"xmlns:DTS="www.microsoft.com/SqlServer/Dts" DTS:LocaleID="1033""#,
        &inside,
    )
}

pub fn list(name: &str, items: &[String]) -> String {
    format!("<{name}>{}</{name}>", items.concat())
}

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('"', "&quot;")
}

pub fn variable(name: &str, kind: u32, value: &str, expression: &str) -> String {
    format!(
        r#"<DTS:Variable DTS:Namespace="User" DTS:ObjectName="{name}" DTS:EvaluateAsExpression="{}" DTS:Expression="{}"><DTS:VariableValue DTS:DataType="{kind}">{value}</DTS:VariableValue></DTS:Variable>"#,
        !expression.is_empty(),
        escaped(expression)
    )
}

pub fn connection(name: &str, kind: &str, expression: &str, data: &str) -> String {
    format!(
        r#"<DTS:ConnectionManager DTS:ObjectName="{name}" DTS:DTSID="{name}" DTS:CreationName="{kind}"><DTS:PropertyExpression DTS:Name="ConnectionString">{expression}</DTS:PropertyExpression><DTS:ObjectData>{data}</DTS:ObjectData></DTS:ConnectionManager>"#
    )
}

/// The connection `db`.
pub fn database(login: &str) -> String {
    let data = format!(
        r#"<DTS:ConnectionManager DTS:ConnectionString="Data Source=db.invalid;Initial Catalog=Sales;Provider=SQLNCLI11.1;{login}"/>"#
    );
    connection("db", "OLEDB", "", &data)
}

/// The connection `file`: a header, and fields with semicolons between them.
pub fn flat_file(path: &str, locale: u32, fields: &[&str]) -> String {
    let field = |(at, name): (usize, &&str)| {
        let end = if at + 1 == fields.len() {
            "_x000D__x000A_"
        } else {
            "_x003B_"
        };
        format!(r#"<DTS:FlatFileColumn DTS:ObjectName="{name}" DTS:ColumnDelimiter="{end}"/>"#)
    };
    let fields = list(
        "DTS:FlatFileColumns",
        &fields.iter().enumerate().map(field).collect::<Vec<_>>(),
    );
    let data = format!(
        r#"<DTS:ConnectionManager DTS:LocaleID="{locale}" DTS:CodePage="1252" DTS:ColumnNamesInFirstDataRow="True" DTS:TextQualifier="_x003C_none_x003E_">{fields}</DTS:ConnectionManager>"#
    );
    connection("file", "FLATFILE", path, &data)
}

pub fn task(name: &str, class: &str, data: &str) -> String {
    executable(
        name,
        &format!("Microsoft.{class}"),
        "",
        &format!("<DTS:ObjectData>{data}</DTS:ObjectData>"),
    )
}

/// `inside` holds its bindings.
pub fn sql(name: &str, sql: &str, inside: &str) -> String {
    let sql = escaped(sql);
    task(
        name,
        "ExecuteSQLTask",
        &format!(
            r#"<SqlTaskData Connection="db" SqlStatementSource="{sql}" ResultType="ResultSetType_SingleRow">{inside}</SqlTaskData>"#
        ),
    )
}

pub fn parameter(variable: &str) -> String {
    format!(r#"<ParameterBinding ParameterName="0" DtsVariableName="{variable}"/>"#)
}

pub fn constraint(from: &str, to: &str, attributes: &str) -> String {
    format!(r#"<DTS:PrecedenceConstraint DTS:From="{from}" DTS:To="{to}" {attributes}/>"#)
}

pub fn properties(pairs: &[(&str, &str)]) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!(r#"<property name="{name}">{}</property>"#, escaped(value))
    };
    list(
        "properties",
        &pairs.iter().map(property).collect::<Vec<_>>(),
    )
}

/// A column of an input or an output. It is mapped to the outer column with its `name`.
pub fn column(lineage: &str, name: &str, attributes: &str, settings: &[(&str, &str)]) -> String {
    format!(
        r#"<column refId="{name}:{lineage}" lineageId="{lineage}" name="{name}" externalMetadataColumnId="{name}" {attributes}>{}</column>"#,
        properties(settings)
    )
}

/// An `input` or an `output`.
pub fn port(side: &str, id: &str, attributes: &str, columns: &[String]) -> String {
    let own = list(&format!("{side}Columns"), columns)
        .replace("<column", &format!("<{side}Column"))
        .replace("</column", &format!("</{side}Column"));
    let outer = list("externalMetadataColumns", columns)
        .replace("refId=", "old=")
        .replace("externalMetadataColumnId=", "refId=");
    format!(r#"<{side} refId="{id}" name="{id}" {attributes}>{own}{outer}</{side}>"#)
}

pub fn component(
    name: &str,
    class: &str,
    connection: &str,
    settings: &[(&str, &str)],
    inputs: &[String],
    outputs: &[String],
) -> String {
    format!(
        r#"<component name="{name}" componentClassID="Microsoft.{class}">{}<connections><connection connectionManagerID="{connection}"/></connections>{}{}</component>"#,
        properties(settings),
        list("inputs", inputs),
        list("outputs", outputs)
    )
}

/// Loads `table` through an input of that name.
pub fn destination(table: &str, columns: &[String]) -> String {
    let name = format!("[dbo].[{table}]");
    component(
        table,
        "OLEDBDestination",
        "db",
        &[("OpenRowset", &name), ("AccessMode", "3")],
        &[port("input", table, "", columns)],
        &[],
    )
}

pub fn flow(components: &[String], paths: &[(&str, &str)]) -> String {
    let paths: Vec<_> = paths
        .iter()
        .map(|(start, end)| format!(r#"<path startId="{start}" endId="{end}"/>"#))
        .collect();
    task(
        "flow",
        "Pipeline",
        &list(
            "pipeline",
            &[list("components", components), list("paths", &paths)],
        ),
    )
}
