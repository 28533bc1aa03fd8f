//! Any text at all, through the header, the cutter and the sheet.

use std::sync::{Arc, Mutex};

use feedmill_fields::header::Names;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::{Column, Origin, Result, Type};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Sheet;
use crate::buffer::Buffer;
use crate::cut::Cutter;
use crate::delimited::Ragged;
use crate::header::Headed;

struct Text(Mutex<std::io::Cursor<Vec<u8>>>);

fn input(text: &str) -> Arc<dyn Input> {
    Arc::new(Text(Mutex::new(std::io::Cursor::new(text.into()))))
}

impl Input for Text {
    fn path(&self) -> String {
        "in.txt".into()
    }

    fn origin(&self) -> Origin {
        Origin::new(1, 0)
    }

    fn size(&self) -> Option<u64> {
        None
    }

    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        Ok(std::io::Read::read(&mut *self.0.lock().unwrap(), buffer)?)
    }

    fn read_at(&self, _: u64, _: &mut [u8]) -> Result<usize> {
        unreachable!("it has no size")
    }

    fn reopen(&self) -> Result<Arc<dyn Input>> {
        unreachable!("no value is parsed")
    }
}

/// Each row or reject after its line, and how many lines were skipped.
fn read(keys: &Ragged, text: &str, part: usize) -> Result<(Vec<(u64, String)>, u64)> {
    let mut options = keys.options();
    options.required = keys.required;
    let names = options.sniff(input(text))?.map(|table| table.names);
    let columns: Vec<Column> = (names.iter().flatten())
        .map(|name| Column::new(name, Type::TEXT))
        .collect();
    let names = Names::new(columns.iter(), false);
    let format = Headed::new(options.dialects()?, names, options.header, options.required);
    let (framing, mut first) = (options.keys.framing()?, Buffer::new());
    let mut cutter = Cutter::open(input(text), &mut first, &framing, &format)?;
    let (mut first, mut found, mut skipped) = (Some(first), Vec::new(), 0);
    while !cutter.done {
        let mut buffer = first.take().unwrap_or_else(Buffer::new);
        let piece = cutter.cut(&mut buffer, part, &framing)?;
        let mut sheet = Sheet::new(buffer, [&piece].into_iter(), keys.keep_blank);
        let origins = sheet.outputs[0].origins.iter();
        let mut rows: Vec<_> = origins
            .map(|origin| (Origin(*origin).line(), String::new()))
            .collect();
        for column in 0..columns.len() {
            let fields = sheet.column(0, column);
            for (row, (_, shown)) in rows.iter_mut().enumerate() {
                *shown += &format!("{:?}", str::from_utf8(fields.get(row)).unwrap());
            }
        }
        found.extend(rows);
        found.extend(
            (sheet.damaged.iter()).map(|error| (error.origin.unwrap().line(), error.to_string())),
        );
        skipped += piece.leading + piece.trailing + sheet.skipped.blank + sheet.skipped.comments;
    }
    found.sort();
    Ok((found, skipped))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 600, ..Default::default() })]

    #[test]
    fn no_result_depends_on_where_parts_are_cut_and_no_line_is_lost(
        text in "(sep=;\n|a,b,c\n|a, b\n)?((1|é|ab|\"a\"|\"a\n,\"| )?[,,;\n\n]|\r\n|[\"\\\\#]){0,70}",
        (header, keep_blank, ragged, escape) in any::<(bool, bool, bool, bool)>(),
        (skip, skip_last) in (0..2, 0..3),
        part in 1..60usize,
    ) {
        let keys: Ragged = serde_json::from_value(serde_json::json!({
            "header": header, "keep_blank": keep_blank, "required": ragged.then_some(1), "comment": "#",
            "escape": escape.then_some("\\"), "skip": skip, "skip_last": skip_last,
        })).unwrap();
        let whole = read(&keys, &text, 1 << 16).map_err(|error| error.to_string());
        prop_assert_eq!(&read(&keys, &text, part).map_err(|error| error.to_string()), &whole);
        if let (true, Ok((rows, skipped))) = (ragged, whole) {
            let missing = text.lines().count() as u64 - rows.len() as u64 - skipped;
            prop_assert!(missing <= u64::from(header));
        }
    }
}
