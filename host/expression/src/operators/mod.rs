//! The operators: the types that each takes and gives, and its kernels.

pub mod arithmetic;
pub mod collation;
pub mod compare;
pub mod concatenate;
pub mod decimal;
pub mod logic;
pub mod membership;
