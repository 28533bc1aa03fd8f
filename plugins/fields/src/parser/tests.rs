use feedmill_plugin_api::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::value::Values;
use super::*;
use crate::Builder;

/// The values with `|` between them, and `!` for each fault.
fn read_as(spec: &ColumnSpec, spelling: &Spelling, fields: &str) -> String {
    let parser = Parser::new(spec, spelling).unwrap();
    let mut builder = Builder::default();
    fields.split('|').for_each(|f| builder.push(f.as_bytes()));
    // Room after the last field lets the fast paths take it.
    builder.push(&[b'7'; 40]);
    let rows = builder.rows() - 1;
    let (fields, mut faults) = (builder.fields().rows(0..rows), Vec::new());
    let array = parser.read(fields, &[Section::whole(rows)], true, &mut faults);
    let array = array.unwrap();
    let shown = |row| match faults.iter().any(|fault| fault.row == row) {
        true => "!".to_owned(),
        false => Value::at(&array, spec.column.ty, row).to_string(),
    };
    (0..rows).map(shown).collect::<Vec<_>>().join("|")
}

fn spec(ty: &str) -> ColumnSpec {
    format!("c {ty}").parse().unwrap()
}

#[track_caller]
fn reads(ty: &str, fields: &str, values: &str) {
    assert_eq!(read_as(&spec(ty), &Spelling::default(), fields), values);
}

#[test]
fn what_can_be_read_one_way_is_read() {
    reads(
        "int",
        "007| 5 |-3|3-|(4)|+2|12.0||  |1 000",
        "7|5|-3|-3|-4|2|12|NULL|NULL|1000",
    );
    reads(
        "int not null",
        "-|1.5|2147483648|--1|1e||1,2,3",
        "!|!|!|!|!|!|!",
    );
    reads(
        "decimal(9,2)",
        "($7.25)|€3|.5|1,234.50|1,23,456|1.005",
        "-7.25|3.00|0.50|1234.50|123456.00|!",
    );
    reads(
        "bigint",
        "1.23457E+15|-1.2E+11|1E+12|1.23457e+15|1e+05|1.2E+10|1e+12|1.5E12|1.23456789012E+11",
        "!|!|!|!|100000|12000000000|1000000000000|1500000000000|123456789012",
    );
    reads("decimal(20,0)", "9,87654E+18|0E+12", "!|0");
    reads("float", "1.5E+12", "1500000000000");
    reads("float", "1e3|NaN|1e999|-0.25", "1000|NaN|!|-0.25");
    reads(
        "date",
        "3 February 2001|Sat, Feb 3rd, 2001|2001/2/3 0:00|03FEB2001|3-Feb-01",
        "2001-02-03|2001-02-03|2001-02-03|2001-02-03|!",
    );
    reads(
        "timestamp",
        "20010203040506|2001-02-03 12:05 AM|2001-02-03T04:05Z",
        "2001-02-03 04:05:06|2001-02-03 00:05:00|!",
    );
    reads(
        "timestamptz",
        "2001-02-03 04:05 +1|2001-02-03 04:05",
        "2001-02-03 03:05:00+00:00|!",
    );
    reads("text(3)", "Zoë|Zoey| a|", "Zoë|!| a|NULL");
}

#[test]
fn one_reading_holds_for_a_column() {
    reads("float", "1.234|1,234|2,5", "1234|1.234|2.5");
    reads("float", "1.234|1,234|1,002.5", "1.234|1234|1002.5");
    reads("float", "1,234|2.5", "!|2.5");
    reads("float", "1.234|1,234", "1.234|!");
    reads("float", "1,234|2,5|2.5", "!|!|2.5");
    reads("date", "03/02/2001|25/12/1990", "2001-02-03|1990-12-25");
    reads("date", "03/02/2001|12/25/1990", "2001-03-02|1990-12-25");
    reads("date", "03/02/2001|02/02/2001", "!|2001-02-02");
    reads("date", "03/02/2001|25/12/1990|12/25/1990", "!|!|!");
}

#[test]
fn keys_settle_the_spelling() {
    let spelling = Spelling {
        null: vec!["n/a".into()],
        decimal: Some(",".into()),
        date_format: Some("%d.%m.%Y".into()),
        timezone: Some("UTC".into()),
        ..Spelling::default()
    };
    let read = |ty, fields| read_as(&spec(ty), &spelling, fields);
    assert_eq!(read("float", "1.234|1,234|n/a|1.5"), "1234|1.234|NULL|!");
    assert_eq!(
        read("date", "3.2.2001|2001-02-03|03.02.01"),
        "2001-02-03|2001-02-03|!"
    );
    assert_eq!(
        read("timestamptz", "03.02.2001 4:05"),
        "2001-02-03 04:05:00+00:00"
    );
    let mut exact = spec("time");
    exact.format = Some("%H.%M.%S".into());
    assert_eq!(
        read_as(&exact, &spelling, "23.59.59|23.59.60"),
        "23:59:59|!"
    );
    let mut cobol = spec("decimal(5,2)");
    (cobol.implied_point, cobol.overpunch) = (true, true);
    let read = read_as(&cobol, &Spelling::default(), "0012L|0045{|00450|4.5");
    assert_eq!(read, "-1.23|4.50|4.50|4.50");
}

fn general(ty: &str, field: &str) -> String {
    let parser = Parser::new(&spec(ty), &Spelling::default()).unwrap();
    let mut builder = Builder::default();
    builder.push(field.as_bytes());
    let value = Values::new(&parser, builder.fields(), None).read(field.as_bytes());
    value.map_or("!".into(), |value| value.to_string())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1500, ..Default::default() })]

    #[test]
    fn fast_numbers_agree_with_the_general_parser(field in "-?[0-9]{0,3}([0-9]{0,17})?[.,e:/]?[0-9]{0,4}([0-9]{0,14})?") {
        for ty in ["tinyint", "int", "bigint", "decimal(8,2)", "decimal(38,19)", "real", "float"] {
            prop_assert_eq!(read_as(&spec(ty), &Spelling::default(), &field), general(ty, &field), "{}", ty);
        }
    }

    #[test]
    fn short_numbers_agree_with_the_general_parser(fields in prop::collection::vec("-?[0-9]{0,6}(\\.[0-9]{2})?|[-.0-9:é]{0,3}", 1..6)) {
        let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
        for ty in ["tinyint", "smallint", "bigint", "decimal(5,2)", "decimal(30,0)"] {
            let wanted: Vec<String> = fields.iter().map(|field| general(ty, field)).collect();
            prop_assert_eq!(read_as(&spec(ty), &Spelling::default(), &fields.join("|")), wanted.join("|"), "{}", ty);
        }
    }

    #[test]
    fn fast_times_agree_with_the_general_parser(
        field in "([0-9]{4}-?[01][0-9]-?[0-3][0-9:])?[ T]?([0-2][0-9]:[0-6][0-9]:[0-6][0-9](\\.[0-9]{0,8})?(Z|\\+01:30)?)?"
    ) {
        for ty in ["date", "time", "timestamp", "timestamptz"] {
            prop_assert_eq!(read_as(&spec(ty), &Spelling::default(), &field), general(ty, &field), "{}", ty);
        }
    }
}
