use std::fs::File;
use std::io::Read;

use feedmill_fields::Encoding;
use feedmill_plugin_api::config::Expression;
use feedmill_plugin_api::host::Pending;
use feedmill_plugin_api::prelude::*;

use crate::names;

const LARGEST_FILE: u64 = 1 << 30;
/// Rows go on once their files take this much memory.
const BATCH_BYTES: usize = 8 << 20;

/// Adds a column with the content of the file that each row names, such as a picture.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// An expression that gives the file's path. NULL gives NULL.
    file: Expression,
    /// The column to add, as `"name bytes"` or `"name text"`.
    column: Column,
    /// Of text with no byte order mark. Default: UTF-8.
    encoding: Option<String>,
}

impl StagePlugin for ReadFile {
    const NAME: &str = "read-file";
    const KIND: Kind = Kind::Transform;

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let path = Formula::new(host, &self.file, &inputs[0]).key("file")?;
        if !self.column.ty.is_text() && self.column.ty != Type::Bytes {
            return Err(Error::new("a file's content is `bytes` or `text`").key("column"));
        }
        let encoding = self
            .encoding
            .as_deref()
            .unwrap_or("utf-8")
            .parse()
            .key("encoding")?;
        let mut columns = inputs[0].clone();
        names::add(&mut columns, self.column.clone()).key("column")?;
        let planned = Arc::new(Planned {
            input: inputs[0].clone(),
            path,
            column: self.column,
            encoding,
            host: host.clone(),
        });
        // In order, so that one batch's files are gone before the next are read.
        Ok(stage::transform(
            Shape::rows(columns).with_rejects(),
            move |batch, out| {
                let planned = planned.clone();
                out.in_order(stage::work(move |out| planned.add_contents(&batch, out)))
            },
        ))
    }
}

struct Planned {
    input: Vec<Column>,
    path: Formula,
    column: Column,
    encoding: Encoding,
    host: Host,
}

impl Planned {
    fn add_contents(&self, batch: &Batch, out: &mut dyn Outputs) -> Result<()> {
        let paths = self.path.values(batch)?;
        let (mut rows, mut contents, mut bytes) = (Vec::new(), Vec::new(), 0);
        for row in 0..batch.rows() {
            self.host.check_cancelled()?;
            let path = Value::at(&paths, self.path.ty, row);
            match self.content(&path, &mut bytes) {
                Ok(content) => {
                    rows.push(row as u32);
                    contents.push(content);
                }
                Err(error) => {
                    let error = error
                        .column(&self.column.name)
                        .value(path)
                        .at(batch.origin(row));
                    out.reject(error.text(batch.row_text(&self.input, row)))?;
                }
            }
            if bytes >= BATCH_BYTES || row + 1 == batch.rows() {
                let taken = batch.take(&std::mem::take(&mut rows).into())?;
                out.send(
                    0,
                    taken.with_added(Value::array(self.column.ty, contents.drain(..))?),
                )?;
                bytes = 0;
            }
        }
        Ok(())
    }

    /// The file as it is, with nothing unpacked. Its size is added to `total`.
    fn content(&self, path: &Value, total: &mut usize) -> Result<Value<'static>> {
        match path {
            Value::Null if self.column.nullable => return Ok(Value::Null),
            Value::Null => return Err(Error::new("NULL in a `not null` column")),
            _ => {}
        }
        let place = self.host.resolve(&path.to_string());
        let mut pending = self.host.pending_files(place.clone()).into_iter();
        let place = match pending
            .find(|it| it.path.as_os_str().is_empty())
            .map(|it| it.state)
        {
            Some(Pending::File(content)) => content,
            Some(Pending::Gone) => {
                return Err(Error::new(
                    "an earlier task of this run moved or deleted the file",
                ));
            }
            _ => place,
        };
        let metadata = place.metadata().during(|| "cannot read the file")?;
        if !metadata.is_file() || metadata.len() > LARGEST_FILE {
            return Err(Error::new("this is no plain file of up to 1 GiB"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        let read =
            File::open(place).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes));
        *total += read.during(|| "cannot read the file")?;
        if self.column.ty == Type::Bytes {
            return Ok(Value::Bytes(bytes.into()));
        }
        let (encoding, mark) = Encoding::marked(&bytes).unwrap_or((self.encoding, 0));
        let text = encoding.decode(&bytes[mark..]).ok_or_else(|| {
            Error::new(format!("the file is not text in {}", encoding.name()))
                .help("set `encoding`, or read it as `bytes`")
        })?;
        Value::from(text.into_owned()).convert(self.column.ty)
    }
}
