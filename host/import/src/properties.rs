//! What must hold for any text that a package may have.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::document::{Table, Value};
use crate::expression::{addends, literal, text_of};
use crate::sql::translate::{Columns, Translator};
use crate::sql::{Target, names, text};

const AWKWARD: &str = r#"[a1é \n\r\t\x01"'\\\[\]{}#@$?+=;.()/*-]{0,16}"#;
const SQL: &str = "a a.b 1 'x' , . = + - * () (a) (1,a) ; select top from join left on as set where order by desc \
    between not like values output insert update delete drop table if begin end else int identity primary \
    default cast() convert(int) dateadd() over case with exists";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn toml_reads_back_as_it_was_written(key in AWKWARD, text in AWKWARD) {
        let mut top = Table::default().with("params", Value::pairs([(&key, &text)]));
        top.comment = text.clone();
        let read: toml::Table = top.render(false).parse().unwrap();
        prop_assert_eq!(read["params"][&key].as_str(), Some(&*text));
    }

    #[test]
    fn a_literal_is_one_operand(text in AWKWARD) {
        let sum = format!("{} + @x", literal(&text));
        prop_assert_eq!(text_of(&addends(&sum).unwrap()[0]), Some(text));
    }

    #[test]
    fn a_name_survives_quoting(schema in AWKWARD, table in AWKWARD) {
        let parts = [schema, table];
        prop_assert_eq!(names::parts(&names::for_sql(&parts, Target::SqlServer)), parts);
    }

    #[test]
    fn sql_changes_only_at_its_parameters(sql in AWKWARD) {
        let (marked, order) = text::positional(&sql, &vec![""; sql.len()]).unwrap();
        let values = vec!["?".to_owned(); order.len()];
        prop_assert_eq!(text::filled(&marked, &values), crate::document::plain(&sql));
    }

    #[test]
    fn no_run_of_sql_words_makes_the_translator_panic(words in prop::collection::vec(prop::sample::select(SQL.split(' ').collect::<Vec<_>>()), 0..10)) {
        for start in ["", "select", "select a from", "update t set", "insert", "create table t (", "if"] {
            let end = if start.ends_with('(') { ")" } else { "" };
            let sql = format!("{start} {} {end}", words.join(" "));
            for target in [Target::Sqlite, Target::Postgres] {
                drop(Translator::new(target, &mut Columns::new(), &[], &mut |it| it.to_vec()).translate(&sql));
            }
        }
    }
}
