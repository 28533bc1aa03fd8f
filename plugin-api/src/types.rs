//! Column types, as pipelines spell them and as Arrow holds them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use arrow_schema::DataType;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// The type of a column.
///
/// Times count ticks of 100 ns in an `Int64`. No Arrow time unit spans both the years and the
/// seven fraction digits of SQL Server's `datetime2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    /// 0 to 255, as in SQL Server.
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Real,
    Float,
    /// Precision (1 to 38) and scale. `money` is `Decimal(19, 4)`.
    Decimal(u8, u8),
    /// UTF-8, with the most characters that it may hold.
    Text(Option<u32>),
    /// Days since 1970-01-01, in the years 1 to 9999.
    Date,
    /// Ticks since midnight.
    Time,
    /// Ticks since 1970-01-01 00:00 on a wall clock.
    Timestamp,
    /// Ticks since 1970-01-01 00:00 UTC.
    TimestampTz,
    Uuid,
    Bytes,
}

const NAMES: &str = "bool tinyint smallint int bigint real float decimal money text date time \
                     timestamp timestamptz uuid bytes";

impl Type {
    pub const TEXT: Type = Type::Text(None);
    pub const MONEY: Type = Type::Decimal(19, 4);
    pub const MAX_PRECISION: u8 = 38;

    pub fn arrow(self) -> DataType {
        match self {
            Type::Bool => DataType::Boolean,
            Type::TinyInt => DataType::UInt8,
            Type::SmallInt => DataType::Int16,
            Type::Int => DataType::Int32,
            Type::BigInt | Type::Time | Type::Timestamp | Type::TimestampTz => DataType::Int64,
            Type::Real => DataType::Float32,
            Type::Float => DataType::Float64,
            Type::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
            Type::Text(_) => DataType::Utf8,
            Type::Date => DataType::Date32,
            Type::Uuid => DataType::FixedSizeBinary(16),
            Type::Bytes => DataType::Binary,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Type::Text(_))
    }

    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    pub fn is_number(self) -> bool {
        self.digits().is_some() || matches!(self, Type::Real | Type::Float)
    }

    pub fn integer_range(self) -> Option<std::ops::RangeInclusive<i64>> {
        Some(match self {
            Type::TinyInt => 0..=255,
            Type::SmallInt => i16::MIN.into()..=i16::MAX.into(),
            Type::Int => i32::MIN.into()..=i32::MAX.into(),
            Type::BigInt => i64::MIN..=i64::MAX,
            _ => return None,
        })
    }

    /// The precision and scale of the narrowest decimal that holds an exact number type.
    pub fn digits(self) -> Option<(u8, u8)> {
        Some(match self {
            Type::TinyInt => (3, 0),
            Type::SmallInt => (5, 0),
            Type::Int => (10, 0),
            Type::BigInt => (19, 0),
            Type::Decimal(precision, scale) => (precision, scale),
            _ => return None,
        })
    }

    /// The narrowest type for the values of both, if they are of one family.
    pub fn common(self, other: Type) -> Option<Type> {
        Some(match (self, other) {
            _ if self == other => self,
            (Type::Text(a), Type::Text(b)) => Type::Text(a.zip(b).map(|(a, b)| a.max(b))),
            (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
            _ if self.is_integer() && other.is_integer() => {
                std::cmp::max_by_key(self, other, |ty| ty.digits())
            }
            _ => match self.digits().zip(other.digits()) {
                Some(((p, s), (q, t))) => {
                    let scale = s.max(t);
                    Type::Decimal(((p - s).max(q - t) + scale).min(Self::MAX_PRECISION), scale)
                }
                None if self.is_number() && other.is_number() => Type::Float,
                None => return None,
            },
        })
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(spelling: &str) -> Result<Type> {
        let lower = spelling.trim().to_ascii_lowercase();
        let wrong = |rule: &str| Error::new(format!("`{}` is no type: {rule}", spelling.trim()));
        let (name, sizes) = match lower.split_once('(') {
            Some((name, rest)) => {
                let inside = rest.strip_suffix(')');
                (name.trim(), inside.ok_or_else(|| wrong("`)` must end it"))?)
            }
            None => (lower.as_str(), ""),
        };
        let sizes = sizes.split(',').map(str::trim);
        let sizes = sizes.filter(|size| !["", "max"].contains(size));
        let sizes: Result<Vec<u32>, _> = sizes.map(str::parse).collect();
        let sizes = sizes.map_err(|_| wrong("sizes are whole numbers"))?;
        Ok(match (name, sizes.as_slice()) {
            ("bool" | "boolean" | "bit", []) => Type::Bool,
            ("tinyint", []) => Type::TinyInt,
            ("smallint", []) => Type::SmallInt,
            ("int" | "integer", []) => Type::Int,
            ("bigint", []) => Type::BigInt,
            ("real", []) | ("float", [1..=24]) => Type::Real,
            ("float", [] | [25..=53]) | ("double" | "double precision", []) => Type::Float,
            ("decimal" | "numeric", &[p @ 1..=38]) => Type::Decimal(p as u8, 0),
            ("decimal" | "numeric", &[p @ 1..=38, s]) if s <= p => Type::Decimal(p as u8, s as u8),
            ("decimal" | "numeric", _) => {
                return Err(wrong(
                    "write decimal(p,s), with 1 to 38 digits in all (p), s of them after the point",
                ));
            }
            ("money", []) => Type::MONEY,
            ("smallmoney", []) => Type::Decimal(10, 4),
            ("text" | "ntext" | "varchar" | "nvarchar" | "char" | "nchar", [] | [1..=u32::MAX]) => {
                Type::Text(sizes.first().copied())
            }
            ("xml", []) => Type::TEXT,
            ("date", []) => Type::Date,
            ("time", [] | [0..=7]) => Type::Time,
            ("timestamp" | "datetime2", [] | [0..=7]) | ("datetime" | "smalldatetime", []) => {
                Type::Timestamp
            }
            ("timestamptz" | "datetimeoffset", [] | [0..=7]) => Type::TimestampTz,
            ("uuid" | "uniqueidentifier", []) => Type::Uuid,
            ("bytes" | "binary" | "varbinary" | "image", [] | [_]) => Type::Bytes,
            _ if NAMES.split(' ').any(|known| known == name) => {
                return Err(wrong("it takes no such size"));
            }
            _ => return Err(Error::unknown("type", name, NAMES.split(' '))),
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Type::Bool => "bool",
            Type::TinyInt => "tinyint",
            Type::SmallInt => "smallint",
            Type::Int => "int",
            Type::BigInt => "bigint",
            Type::Real => "real",
            Type::Float => "float",
            Type::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Type::Text(Some(length)) => return write!(f, "text({length})"),
            Type::Text(None) => "text",
            Type::Date => "date",
            Type::Time => "time",
            Type::Timestamp => "timestamp",
            Type::TimestampTz => "timestamptz",
            Type::Uuid => "uuid",
            Type::Bytes => "bytes",
        })
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spelling = String::deserialize(deserializer)?;
        spelling.parse().map_err(crate::config::invalid)
    }
}

impl JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}
