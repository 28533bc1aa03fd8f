use super::*;

fn translated(sql: &str, target: Target) -> Done<String> {
    let (mut known, mut rename) = (Columns::new(), |it: &[String]| names::table(it, target));
    Ok(
        Translator::new(target, &mut known, &[Family::Text; 2], &mut rename)
            .translate(sql)?
            .0,
    )
}

#[test]
fn plain_statements_keep_their_layout() {
    for (tsql, sqlite, postgres) in [
        (
            "truncate table [stage].[Orders]",
            r#"DELETE FROM "stage_Orders""#,
            r#"TRUNCATE TABLE "stage"."orders" RESTART IDENTITY"#,
        ),
        (
            "delete from dbo.a\nGO\ninsert b values (N'it''s') delete c",
            "delete from a;\nINSERT INTO b values ('it''s');\nDELETE FROM c",
            "delete from a;\nINSERT INTO b values ('it''s');\nDELETE FROM c",
        ),
        (
            "select top 3 isnull(o.[A b], '') + 'x' -- why\nfrom db.dbo.o with (nolock) where n = ?",
            "select COALESCE(\"o\".\"A b\", '') || 'x' -- why\nfrom o where n = ? LIMIT 3",
            "select COALESCE(\"o\".\"a b\", '') || 'x' -- why\nfrom o where n = ? LIMIT 3",
        ),
        (
            "with n (i) as (select 1 union all select 2 from n where 0 > 1) select i 'It' from n",
            r#"WITH RECURSIVE n (i) as (select 1 union all select 2 from n where 0 > 1) select i AS "It" from n"#,
            r#"WITH RECURSIVE n (i) as (select 1 union all select 2 from n where 0 > 1) select i AS "it" from n"#,
        ),
    ] {
        assert_eq!(translated(tsql, Target::Sqlite).as_deref(), Ok(sqlite));
        assert_eq!(translated(tsql, Target::Postgres).as_deref(), Ok(postgres));
    }
}

#[test]
fn what_could_mean_something_else_is_refused() {
    for tsql in [
        "select a + b from t",
        "select a - 1 from t",
        "select a / 2 from t",
        "select '0' + a from t",
        "select avg(a) from t",
        "select cast(a as date) from t",
        "select cast(a as varchar(20)) from t",
        "select cast('a' as char(5))",
        "select left(getdate(), 11)",
        "select * from t where day > '20240102'",
        "select * from t where a like '[0-9]%'",
        "select * into u from t",
        "select * from #t",
        "select * from t cross apply f(a)",
        "select top 10 percent a from t",
        "select top 1 a from t union select b from u",
        "select @n = a from t",
        "update t set a = u.a from t left join u on t.b = u.b",
        "delete t from t join u on t.b = u.b",
        "if exists (select 1 from t where a = 'u1') drop table u1",
        "if object_id('t') is not null drop table u",
        "if object_id('t') is not null truncate table t",
        "create table t (a int identity, b int primary key)",
        "exec load",
    ] {
        assert!(translated(tsql, Target::Sqlite).is_err(), "{tsql}");
    }
}
