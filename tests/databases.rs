//! One suite for every database. The servers' cases are ignored unless asked for, and then need a
//! URL in `FEEDMILL_TEST_POSTGRES` or `FEEDMILL_TEST_MSSQL`.

use crate::job::{Job, PRINT};
use crate::server::Scratch;

mod sqlite_only;

/// A scratch folder and an empty database, which its pipelines know as `db`.
pub struct Db {
    pub job: Job,
    server: Option<Scratch>,
}

impl Db {
    pub fn on(server: Option<Scratch>) -> Self {
        let job = Job::new();
        Self { job, server }
    }

    pub fn pipeline(&self, tasks: &str) -> String {
        let url = self.server.as_ref().map_or("sqlite:w.db", |s| &s.url);
        format!("[connections]\ndb = '{url}'\n{tasks}")
    }

    #[track_caller]
    pub fn run(&self, tasks: &str) -> String {
        self.job.run(&self.pipeline(tasks)).stdout
    }

    #[track_caller]
    pub fn fails(&self, tasks: &str, words: &[&str]) {
        self.job.fails(&self.pipeline(tasks), words);
    }

    /// A query's rows, as lines of CSV.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let csv = self.run(&(query(sql) + PRINT));
        csv.lines().skip(1).map(String::from).collect()
    }

    /// Saves `csv`, and gives a task that loads it into the table `t`.
    pub fn load(&self, csv: &str, columns: &str, keys: &str) -> String {
        self.job.write("in.csv", csv);
        format!("[[task]]\n{}{}", read("in.csv", columns), table("t", keys))
    }
}

fn sql(sql: &str) -> String {
    format!("[[task]]\nuse = 'sql'\nconnection = 'db'\nsql = '''{sql} '''\n")
}

fn query(sql: &str) -> String {
    format!("[[task]]\n[[task.flow]]\nuse = 'query'\nconnection = 'db'\nsql = '''{sql} '''\n")
}

/// `columns` has `; ` between them.
fn read(path: &str, columns: &str) -> String {
    let columns: Vec<_> = columns.split("; ").collect();
    format!("[[task.flow]]\nuse = 'delimited'\npath = '{path}'\ncolumns = {columns:?}\n")
}

fn table(name: &str, keys: &str) -> String {
    format!("[[task.flow]]\nuse = 'table'\nconnection = 'db'\ntable = '{name}'\n{keys}\n")
}

const EACH_FILE: &str = "[[task]]\nforeach = { use = 'files', folder = 'in', order = 'name' }\n";
const PAIR: &str = "k int; v text(20)";
const UPSERT: &str = "mode = 'upsert'\nkey = ['k']";
const SCD2: &str = "mode = 'scd2'\nkey = ['k']";

macro_rules! suite {
    ($(fn $name:ident($db:ident) $body:block)*) => {
        $(fn $name($db: &Db) $body)*

        mod sqlite {
            $(#[test] fn $name() { super::$name(&super::Db::on(None)) })*
        }
        suite!(@server postgres $($name)*);
        suite!(@server mssql $($name)*);
    };
    (@server $server:ident $($name:ident)*) => {
        mod $server {
            $(#[test]
            #[ignore = "needs a server"]
            fn $name() { super::$name(&super::Db::on(Some(super::Scratch::$server()))) })*
        }
    };
}

suite! {
    fn values_come_back_as_they_went_in(db) {
        let csv = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,\"o\"\"\",select\n\
            true,255,-32768,-2147483648,-9223372036854775808,0.1,1e300,-12.50,\
            -1234567890123456789012345678.0123456789,0001-01-01,23:59:59.999999,\
            9999-12-31 23:59:59.999999,2024-01-02 03:04:05.5+00:00,\
            6f9619ff-8b86-d011-b42d-00c04fc964ff,0x00FF,\"007 \"\"Zoë\"\"\n\"\n\
            ,,,,,,,,,,,,,,,\"\"\n";
        let columns = "a bool; b tinyint; c smallint; d int; e bigint; f real; g float; \
            h decimal(6,2); i decimal(38,10); j date; k time; l timestamp; m timestamptz; n uuid; \
            o\" bytes; select text";
        db.run(&db.load(csv, columns, ""));
        assert_eq!(db.run(&(query("select * from t") + PRINT)), csv);
    }

    fn a_table_is_made_even_for_no_rows(db) {
        db.run(&db.load("k,v\n", PAIR, ""));
        assert_eq!(db.run(&(query("select * from t") + PRINT)), "k,v\n");
    }

    fn an_existing_table_decides_order_types_and_defaults(db) {
        db.run(&sql("create table t (note varchar(9) default 'kept', n bigint, k decimal(5,2))"));
        db.run(&db.load("K,N\n1.5,2\n", "K text; N int", ""));
        assert_eq!(db.rows("select * from t"), ["kept,2,1.50"]);
    }

    fn what_does_not_fit_is_named_and_nothing_is_kept(db) {
        db.run(&sql("create table t (k decimal(4,1) not null, v varchar(3))"));
        for (row, column) in [("1.25,a", "k"), (",a", "k"), ("2,abcd", "v"), ("2,a\0b", "v")] {
            let load = db.load(&format!("k,v\n1,a\n{row}\n"), "k text; v text", "");
            db.fails(&load, &["in.csv", "line 3", &format!("column `{column}`")]);
        }
        assert_eq!(db.rows("select count(*) from t"), ["0"]);
    }

    fn a_row_that_breaks_a_constraint_is_traced_to_its_file(db) {
        db.run(&sql("create table t (k int primary key, v varchar(9))"));
        db.job.write("in/a.csv", "k,v\n1,a\n").write("in/b.csv", "k,v\n2,b\n1,c\n");
        let tasks = format!("{EACH_FILE}{}{}", read("${item.path}", PAIR), table("t", ""));
        db.fails(&tasks, &["b.csv"]);
        assert_eq!(db.rows("select count(*) from t"), ["0"]);
    }

    fn columns_are_added_only_on_request(db) {
        db.run(&sql("create table t (k int); insert into t values (1)"));
        db.fails(&db.load("k,v\n2,b\n", PAIR, ""), &["no column `v`", "add_columns"]);
        db.run(&db.load("k,v\n2,b\n", PAIR, "add_columns = true"));
        assert_eq!(db.rows("select * from t order by k"), ["1,", "2,b"]);
    }

    fn replace_empties_a_table_once_in_a_run(db) {
        db.run(&db.load("k,v\n0,old\n", PAIR, ""));
        db.job.write("in/a.csv", "k,v\n1,a\n").write("in/b.csv", "k,v\n2,b\n");
        db.run(&format!("{EACH_FILE}{}{}", read("${item.path}", PAIR), table("t", "mode = 'replace'")));
        assert_eq!(db.rows("select k from t order by k"), ["1", "2"]);
    }

    fn upsert_lets_the_last_row_win(db) {
        db.run(&db.load("k,v\n1,a\n2,b\n1,c\n", PAIR, UPSERT));
        db.run(&db.load("k,v\n2,d\n3,e\n2,\n", PAIR, UPSERT));
        assert_eq!(db.rows("select * from t order by k"), ["1,c", "2,", "3,e"]);
        db.fails(&db.load("k,v\n4,f\n,g\n", PAIR, UPSERT), &["line 3", "column `k`", "NULL"]);
    }

    fn upsert_needs_no_index_and_keeps_other_columns(db) {
        db.run(&sql("create table t (j varchar(5), k int, v varchar(20), note varchar(9) default 'new');
            insert into t values ('x', 1, 'a', 'old'), ('y', 1, 'a', 'old')"));
        let keys = "mode = 'upsert'\nkey = ['j', 'k']";
        db.run(&db.load("j,k,v\nx,1,b\nx,2,c\nx,1,d\nx,2,e\n", "j text; k int; v text", keys));
        assert_eq!(db.rows("select * from t order by j, k"), ["x,1,d,old", "x,2,e,new", "y,1,a,old"]);
    }

    fn a_merge_that_breaks_a_constraint_names_the_line(db) {
        db.run(&sql("create table t (k int, v varchar(20) check (v <> 'bad'), valid_to date)"));
        for mode in [UPSERT, SCD2] {
            let load = db.load("k,v\n1,a\n\n2,a\n3,a\n4,bad\n5,a\n", PAIR, mode);
            db.fails(&load, &["in.csv", "line 6"]);
        }
        assert_eq!(db.rows("select count(*) from t"), ["0"]);
    }

    fn upsert_sees_every_difference(db) {
        let columns = "k text(9); v text(9); n float; day date";
        db.run(&db.load("k,v,n,day\na,x,1,\nb,x,1,\nc,x,1,\nd,,1,\ne,x,1,\n", columns, UPSERT));
        let rows = "a,X,1,\nb,x ,1,\nc,x,1,2024-01-02\nd,\"\",1,\ne,x,1.0000000000000002,\n";
        db.run(&db.load(&format!("k,v,n,day\ne,x,1,\n{rows}"), columns, UPSERT));
        assert_eq!(db.rows("select * from t order by k"), rows.lines().collect::<Vec<_>>());
    }

    fn scd2_of_keys_that_each_come_once_changes_only_what_differs(db) {
        for rows in ["3,a\n1,a\n2,\n4,a\n", "4,\n2,\n5,a\n1,a\n3,A\n", "3,A\n4,a\n"] {
            db.run(&db.load(&format!("k,v\n{rows}"), PAIR, SCD2));
        }
        let versions = db.rows("select k, v, is_current from t order by k, valid_from");
        let wanted = "1,a,true 2,,true 3,a,false 3,A,true 4,a,false 4,,false 4,a,true 5,a,true";
        assert_eq!(versions.join(" "), wanted);
    }

    fn clock_readings_fit_audit_columns(db) {
        let is_mssql = db.pipeline("").contains("mssql:");
        let (coarse, fine) = if is_mssql { ("datetime", "datetime2(6)") } else { ("timestamp", "timestamp") };
        db.run(&sql(&format!("create table t (k int, a {coarse}, b {coarse}, c {fine})")));
        db.job.write("in/a.csv", "k\n1\n");
        let file = std::fs::File::options().write(true).open(db.job.path("in/a.csv"));
        let modified = std::time::UNIX_EPOCH + std::time::Duration::new(86_400, 123_456_789);
        file.unwrap().set_modified(modified).unwrap();
        let derive = "[[task.flow]]\nuse = 'derive'\n\
            columns = { a = 'GETDATE()', b = 'run.started', c = 'item.modified' }\n";
        let tasks = format!("{EACH_FILE}{}{derive}{}", read("${item.path}", "k int"), table("t", ""));
        db.fails(&tasks, &["column `b`", "`timezone`"]);
        db.job.run(&format!("timezone = 'Asia/Tokyo'\n{}", db.pipeline(&tasks)));
        assert_eq!(db.rows("select c from t where a >= b"), ["1970-01-02 09:00:00.123456"]);
    }

    fn scd2_makes_a_version_of_each_change_in_order(db) {
        db.run(&db.load("k,v\n1,a\n2,a\n3,\n4,a\n", PAIR, SCD2));
        db.run(&db.load("k,v\n1,a\n1,b\n2,A\n1,b\n3,\n1,a\n5,x\n5,\n5,\n4,a\n4,a\n", PAIR, SCD2));
        let versions = db.rows("select k, v, is_current from t order by k, valid_from");
        let wanted = "1,a,false 1,b,false 1,a,true 2,a,false 2,A,true 3,,true 4,a,true 5,x,false 5,,true";
        assert_eq!(versions.join(" "), wanted);
        let joined = "select count(*) from t a join t b on a.k = b.k and a.valid_to = b.valid_from";
        assert_eq!(db.rows(joined), ["4"]);
        assert_eq!(db.rows("select count(*) from t where valid_to is null"), ["5"]);
    }

    fn merges_need_no_row_counts_from_the_server(db) {
        let quiet = if db.pipeline("").contains("mssql:") { sql("set nocount on") } else { String::new() };
        db.run(&(quiet + &db.load("k,v\n1,a\n2,a\n2,b\n", PAIR, SCD2)));
        assert_eq!(db.rows("select k, v, is_current from t order by k, v"), ["1,a,true", "2,a,false", "2,b,true"]);
    }

    fn scd2_takes_its_times_from_the_rows_if_they_have_them(db) {
        let load = |rows: &str| {
            let keys = format!("{SCD2}\nvalid_from = 'since'");
            db.load(&format!("k,v,since\n{rows}"), "k int; v text; since date", &keys)
        };
        db.run(&load("1,a,2024-01-01\n1,a,2024-02-01\n1,b,2024-03-01\n"));
        db.run(&load("1,c,2024-04-01\n"));
        let wanted = ["a,2024-01-01,2024-03-01", "b,2024-03-01,2024-04-01", "c,2024-04-01,"];
        assert_eq!(db.rows("select v, since, valid_to from t order by since"), wanted);
        db.fails(&load("1,d,2024-03-15\n"), &["back in time", "2024-03-15"]);
        db.fails(&load("2,d,2024-03-15\n2,e,2024-03-14\n"), &["back in time"]);
    }

    fn scd2_fits_a_dimension_that_has_only_an_end_date(db) {
        db.run(&sql("create table t (k int, v varchar(20), ended date not null)"));
        let keys = format!("{SCD2}\nvalid_to = 'ended'");
        db.run(&db.load("k,v\n1,a\n1,b\n", PAIR, &keys));
        db.run(&db.load("k,v\n1,c\n", PAIR, &keys));
        assert_eq!(db.rows("select v from t where ended < '9999-12-31' order by v"), ["a", "b"]);
        assert_eq!(db.rows("select v from t where ended = '9999-12-31'"), ["c"]);
    }

    fn scd2_keeps_the_marks_that_a_dimension_has(db) {
        let load = db.load("k,v\n1,b\n", PAIR, SCD2);
        for (column, current, wanted) in [
            ("valid_to date", "2999-12-31", "2999-12-31"),
            ("valid_to date", "9999-12-31", "9999-12-31"),
            ("is_current char(1)", "1", "1"),
            ("is_current varchar(9)", "Y", "Y"),
            ("is_current varchar(9)", "Current", "Current"),
        ] {
            let make = format!("create table t (k int, v varchar(9), {column}); insert into t values (1, 'a', '{current}')");
            db.run(&(sql(&make) + &load + &load));
            let rows = db.rows("select * from t order by v");
            assert_eq!(rows[1..], [format!("1,b,{wanted}")]);
            assert_ne!(rows[0], format!("1,a,{current}"));
            db.run(&sql("drop table t"));
        }
        db.run(&sql("create table t (k int, v varchar(9), is_current char(1)); insert into t values (1, 'a', 'J')"));
        db.fails(&load, &["column `is_current`", "J"]);
    }

    fn a_flow_writes_the_table_that_it_reads_without_seeing_its_own_rows(db) {
        let rows: String = (0..20_000).map(|k| format!("{k},a\n")).collect();
        db.run(&db.load(&format!("k,v\n{rows}"), PAIR, ""));
        let copy = table("u", "name = 'copy'\nfrom = 'query'");
        db.run(&(query("select * from t") + &table("t", "") + &copy));
        db.run(&(query("select * from u where k > 0") + &table("u", "mode = 'replace'")));
        let counts = "select (select count(*) from t) as t, (select count(*) from u) as u";
        assert_eq!(db.rows(counts), ["40000,19999"]);
    }

    fn values_and_names_in_sql_are_never_text(db) {
        let variables = "[variables]\nv = \"'); drop table t; --\"\nname = 'a \"b'\nks = [1, 3]\nnone = []\n";
        let fill = sql("create table ${IDENTIFIER(name)} (k int, v varchar(50))\nGO\n\
            insert into ${IDENTIFIER(name)} values (1, ${v}); -- ${ignored}\n\
            insert into ${IDENTIFIER(name)} values (${1 + 1}, '$${v}')");
        let ask = query("select v from ${IDENTIFIER(name)} where k in (${ks}) and v not in (${none})");
        assert_eq!(db.run(&format!("{variables}{fill}{ask}{PRINT}")), "v\n'); drop table t; --\n");
        db.job.refuses(&db.pipeline(&sql("select '${1}'")), &["inside quotes"]);
    }

    fn a_result_goes_into_variables(db) {
        db.run(&db.load("k,v\n1,a\n2,b\n", PAIR, ""));
        let tasks = sql("select * from t order by k") + "into = 'all'\n"
            + &sql("select max(k) from t") + "into_value = 'top'\n"
            + &sql("select k from t where k > ${top}") + "into_value = 'above'\n";
        let wanted = serde_json::json!({
            "all": [{ "k": 1, "v": "a" }, { "k": 2, "v": "b" }], "top": 2, "above": null,
        });
        assert_eq!(db.job.variables(&db.pipeline(&tasks)), wanted);
        db.fails(&(sql("select k from t") + "into_value = 'one'"), &["2 rows"]);
    }

    fn the_aggregates_of_an_empty_table_have_their_types(db) {
        db.run(&sql("create table t (k int, day date)"));
        let set = "[[task]]\nuse = 'set'\nvalues = { next = 'COALESCE(top, total, 0) + 1', year = 'YEAR(latest)' }";
        let tasks = sql("select MAX (k) from t") + "into_value = 'top'\n"
            + &sql("select sum(k) as total from t") + "into_value = 'total'\n"
            + &sql("select max(t.day) from t") + "into_value = 'latest'\n";
        assert_eq!(db.job.variables(&db.pipeline(&(tasks + set)))["next"], 1);
    }

    fn a_watermark_starts_from_an_empty_table(db) {
        db.run(&sql("create table t (n int)"));
        let next = sql("select max(n) from t") + "into_value = 'top'\n"
            + &sql("insert into t values (${COALESCE(top, 0)} + 1)");
        db.run(&next.repeat(2));
        assert_eq!(db.rows("select n from t order by n"), ["1", "2"]);
    }

    fn the_sql_stage_runs_for_each_row_in_order(db) {
        db.run(&sql("create table t (k int primary key, v varchar(20))"));
        let each = |csv: &str| {
            db.job.write("in.csv", csv);
            let sql = "insert into t values (${k}, null); update t set v = ${v} where k <= ${k}";
            format!("[[task]]\n{}[[task.flow]]\nuse = 'sql'\nconnection = 'db'\nsql = '{sql}'\n", read("in.csv", PAIR))
        };
        db.run(&each("k,v\n2,a\n3,b\n1,c\n"));
        assert_eq!(db.rows("select * from t order by k"), ["1,c", "2,b", "3,b"]);
        db.fails(&each("k,v\n4,a\n1,b\n"), &["in.csv", "line 3"]);
    }

    fn each_item_of_a_loop_runs_its_sql_in_order_and_fails_alone(db) {
        db.run(&sql("create table t (k int primary key, n int); insert into t values (150, -1)"));
        let each = |text: &str| sql(text) + "foreach = { use = 'range', start = 0, end = 300 }\n";
        let insert = each("insert into t select ${item.value}, count(*) from t");
        db.fails(&insert, &["\"value\":150"]);
        db.fails(&(insert + "on_error = 'continue'"), &["299 items", "1 failed"]);
        let counted = "select count(*) from t where n = k + 1 and k < 150 or n = k and k > 150";
        assert_eq!(db.rows(counted), ["299"]);
        // These two are not the same statement for each item.
        db.run(&each("update t set n = ${@[item.value]} where k = ${item.value}"));
        db.run(&each("update ${IDENTIFIER(item.value < 0 ? \"u\" : \"t\")} set n = n + 1 where k = ${item.value}"));
        assert_eq!(db.rows("select count(*) from t where n = k + 1"), ["300"]);
    }

    fn sql_cannot_end_the_transaction_of_the_run(db) {
        db.run(&sql("create table t (k int)"));
        for end in ["commit", "rollback"] {
            db.fails(&(sql("insert into t values (1)") + &sql(end)), &["transaction"]);
        }
        assert_eq!(db.rows("select count(*) from t"), ["0"]);
        db.run(&(sql("begin transaction; insert into t values (2); commit") + "transaction = false"));
        assert_eq!(db.rows("select k from t"), ["2"]);
    }

    fn a_query_takes_the_types_that_are_stated(db) {
        db.run(&sql("create table t (n varchar(9), m int); insert into t values ('1.5', 2)"));
        let typed = query("select * from t") + "columns = ['n decimal(4,2)']\n" + PRINT;
        assert_eq!(db.run(&typed), "n,m\n1.50,2\n");
        db.fails(&typed.replace("4,2", "4,0"), &["column `n`", "1.5"]);
    }

    fn rows_that_a_table_refuses_are_set_aside_in_any_mode(db) {
        db.run(&sql("create table t (k int primary key, v varchar(3) not null check (v <> 'no'))"));
        let good: String = (10..60).map(|k| format!("{k},a\n")).collect();
        let csv = format!("k,v\n1,a\n2,no\n{good}1,b\n3,long\n4,\n5,e\n");
        let select = |from: &str, columns: &str| {
            format!("[[task.flow]]\nuse = 'select'\nfrom = 'table.{from}'\ncolumns = {columns}\n{PRINT}")
        };
        let rejects = db.load(&csv, PAIR, "") + &select("rejects", "['line', 'text']");
        let outcome = db.job.run(&db.pipeline(&rejects)).says(&["52 rows written"]);
        assert_eq!(outcome.stdout, "line,text\n3,\"2,no\"\n54,\"1,b\"\n55,\"3,long\"\n56,\"4,\"\n");
        assert_eq!(db.rows("select * from t where k < 10 order by k"), ["1,a", "5,e"]);
        let refused = db.load(&csv, PAIR, UPSERT) + &select("refused", "['k']");
        assert_eq!(db.run(&refused), "k\n2\n3\n4\n");
        assert_eq!(db.rows("select * from t where k < 10 order by k"), ["1,b", "5,e"]);
        let limited = db.load("k,v\n6,a\n1,a\n5,a\n", PAIR, "max_rejects = 1") + &select("rejects", "['line']");
        db.fails(&limited, &["max_rejects", "line 4"]);
        assert_eq!(db.rows("select count(*) from t"), ["52"]);
    }

    fn a_row_whose_sql_fails_is_undone_alone(db) {
        db.run(&sql("create table t (k int primary key); create table log (k int)"));
        db.job.write("in.csv", "k,v\n1,a\n1,b\n2,c\n");
        let each = |sql: &str| format!(
            "[[task]]\n{}[[task.flow]]\nuse = 'sql'\nconnection = 'db'\nsql = '{sql}'\n\
             [[task.flow]]\nuse = 'select'\nfrom = 'sql.refused'\ncolumns = ['v']\n{PRINT}",
            read("in.csv", PAIR)
        );
        assert_eq!(db.run(&each("insert into log values (${k}); insert into t values (${k})")), "v\nb\n");
        assert_eq!(db.rows("select k from log order by k"), ["1", "2"]);
        db.fails(&each("insert into missing values (${k})"), &["missing"]);
    }

    fn an_id_that_a_spreadsheet_has_rounded_is_a_bad_value(db) {
        db.run(&sql("create table t (k bigint)"));
        for columns in ["k bigint", "k text"] {
            db.fails(&db.load("k\n1e+05\n1.23457E+15\n", columns, ""), &["line 3", "spreadsheet"]);
        }
    }

    fn a_null_can_get_its_columns_default(db) {
        db.run(&sql("create table t (k int default 7, v varchar(9) default 'none' not null)"));
        db.run(&db.load("k,v\n1,a\n2,\n,c\n,\n", PAIR, "keep_nulls = false").replace("path", "keep_blank = true\npath"));
        assert_eq!(db.rows("select * from t order by k, v"), ["1,a", "2,none", "7,c", "7,none"]);
    }

    fn a_query_for_each_row_adds_its_first_match(db) {
        db.run(&sql("create table bands (low int, name varchar(9)); insert into bands values (1, 'small'), (5, 'large')"));
        db.job.write("in.csv", "k,v\n7,a\n2,b\n0,c\n7,d\n");
        let band = format!(
            "[[task]]\n{}[[task.flow]]\nuse = 'sql-lookup'\nconnection = 'db'\nadd = ['name text as band']\n\
             sql = 'select low, name from bands where low <= ${{k}} order by low desc'\n",
            read("in.csv", PAIR)
        );
        db.fails(&format!("{band}{PRINT}"), &["line 4", "no_match"]);
        assert_eq!(db.run(&format!("{band}missing = 'null'{PRINT}")), "k,v,band\n7,a,large\n2,b,small\n0,c,\n7,d,large\n");
        assert_eq!(db.run(&format!("{band}{PRINT}from = 'sql-lookup.no_match'")), "k,v\n0,c\n");
        db.fails(&format!("{}{PRINT}", band.replace("name text", "name int")), &["line 2", "large"]);
        db.job.write("more.csv", "k,v\n0,e\n3,f\n7,g\n");
        let both = band.replace("'in.csv'", "['in.csv', 'more.csv']");
        for cache in [true, false] {
            let rows = db.run(&format!("{both}missing = 'null'\ncache = {cache}{PRINT}"));
            assert!(rows.ends_with("7,d,large\n0,e,\n3,f,small\n7,g,large\n"), "{rows}");
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_can_number_an_identity_column_anew() {
    numbers_anew(Scratch::postgres(), "generated always as identity");
}

#[test]
#[ignore = "needs a server"]
fn mssql_can_number_an_identity_column_anew() {
    numbers_anew(Scratch::mssql(), "identity");
}

fn numbers_anew(server: Scratch, identity: &str) {
    let db = Db::on(Some(server));
    db.run(&sql(&format!(
        "create table t (k int {identity}, v varchar(9))"
    )));
    db.run(&db.load("k,v\n50,a\n,b\n", PAIR, "keep_identity = false"));
    assert_eq!(db.rows("select * from t order by k"), ["1,a", "2,b"]);
}
