//! The two ways in which a query's rows arrive, as the bytes of their fields.

use std::pin::Pin;

use feedmill_plugin_api::prelude::*;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use tokio_postgres::{Client, CopyOutStream, Row};

use crate::decode::Raw;
use crate::encode::{BINARY_HEADER, BINARY_TRAILER};
use crate::error::explain;

pub enum Source {
    Rows(BoxStream<'static, Result<Row, tokio_postgres::Error>>),
    /// A message for each row. It costs both sides less, but takes no parameters.
    Copy {
        stream: Pin<Box<CopyOutStream>>,
        /// The bytes before the next row, which only the first has.
        header: usize,
    },
}

impl Source {
    pub async fn copy(client: &Client, select: &str) -> Result<Self> {
        let sql = format!("COPY ({select}\n) TO STDOUT (FORMAT binary)");
        Ok(Self::Copy {
            stream: Box::pin(client.copy_out(&sql).await.map_err(explain)?),
            header: BINARY_HEADER.len(),
        })
    }

    /// Gives each field of the next row to `take`, and then the row's size, if there is a row.
    #[inline]
    pub async fn row(
        &mut self,
        client: &Client,
        width: usize,
        mut take: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
    ) -> Result<Option<usize>> {
        let (stream, header) = match self {
            Self::Copy { stream, header } => (stream, header),
            Self::Rows(stream) => {
                let Some(row) = stream.try_next().await.map_err(explain)? else {
                    return Ok(None);
                };
                for at in 0..width {
                    let field: Option<Raw> = row.try_get(at).map_err(explain)?;
                    take(at, field.map(|raw| raw.0))?;
                }
                return Ok(Some(row.raw_size_bytes()));
            }
        };
        let message = stream.try_next().await.map_err(explain)?;
        let message = message.ok_or_else(garbled)?;
        let row = message.get(std::mem::take(header)..).ok_or_else(garbled)?;
        if row == BINARY_TRAILER {
            // The library stops listening before the server has said that all went well.
            stream.try_next().await.map_err(explain)?;
            client.batch_execute("SELECT").await.map_err(explain)?;
            return Ok(None);
        }
        let count = (width as u16).to_be_bytes();
        let mut rest = row.strip_prefix(&count).ok_or_else(garbled)?;
        for at in 0..width {
            take(at, field(&mut rest).ok_or_else(garbled)?)?;
        }
        match rest {
            [] => Ok(Some(row.len())),
            _ => Err(garbled()),
        }
    }
}

#[inline]
fn field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    match usize::try_from(length) {
        Ok(length) => rest.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[cold]
fn garbled() -> Error {
    Error::new("the server's `COPY` did not give one whole row in each message")
}
