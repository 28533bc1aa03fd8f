//! Prepared statements through SQLite's C interface.
//!
//! rusqlite's statements borrow their connection and copy every value that they bind. A cursor
//! must outlive the call that opened it, and a load must not copy.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::{Arc, Once};

use rusqlite::ffi;
use rusqlite::types::ValueRef;

/// How often work asks whether to stop, in steps of SQLite's virtual machine.
const STEPS_BETWEEN_CHECKS: c_int = 200_000;
/// A savepoint's journal stays in memory up to this size.
const JOURNAL_IN_MEMORY: c_int = 2 << 20;

/// An extended result code, and SQLite's words for it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub code: c_int,
    pub message: String,
    /// The statement is at fault, and none of its values.
    pub compiling: bool,
}

/// Decides whether SQLite goes on. Its methods must not panic.
pub trait Patience: Send + Sync {
    /// The file is locked, and has been asked for `tries` times. Waits, and says whether to retry.
    fn wait(&self, tries: u32) -> bool;
    fn is_stopped(&self) -> bool;
}

/// Sets what can only be set before SQLite's first use. It refuses later, which costs only speed.
pub fn configure() {
    static ONCE: Once = Once::new();
    // SAFETY: both options take one `int`, and every connection here is opened after this call.
    ONCE.call_once(|| unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0 as c_int);
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_STMTJRNL_SPILL, JOURNAL_IN_MEMORY);
    });
}

/// A connection that owns its statements, so that one thread at a time has all of them.
pub struct Handle {
    statements: Vec<Option<NonNull<ffi::sqlite3_stmt>>>,
    free: Vec<usize>,
    connection: rusqlite::Connection,
    /// SQLite points into this box. It is dropped after the connection.
    _patience: Box<Arc<dyn Patience>>,
}

// SAFETY: SQLite lets a connection and its statements move between threads together.
unsafe impl Send for Handle {}

/// A statement of one [`Handle`], until it is [finalized](Handle::finalize).
#[derive(Debug)]
pub struct Key(usize);

/// A statement, with its connection borrowed.
pub struct Statement<'a> {
    statement: *mut ffi::sqlite3_stmt,
    handle: &'a mut Handle,
}

impl Handle {
    pub fn new(connection: rusqlite::Connection, patience: Arc<dyn Patience>) -> Self {
        unsafe extern "C" fn busy(patience: *mut c_void, tries: c_int) -> c_int {
            // SAFETY: the pointer is to the box, which outlives the connection.
            let patience = unsafe { &*patience.cast::<Arc<dyn Patience>>() };
            patience.wait(tries.unsigned_abs()).into()
        }
        unsafe extern "C" fn progress(patience: *mut c_void) -> c_int {
            // SAFETY: as in `busy`.
            let patience = unsafe { &*patience.cast::<Arc<dyn Patience>>() };
            patience.is_stopped().into()
        }
        let handle = Self {
            statements: Vec::new(),
            free: Vec::new(),
            connection,
            _patience: Box::new(patience),
        };
        let pointer = (&raw const *handle._patience).cast_mut().cast();
        // SAFETY: the connection is open, and the callbacks read `pointer` as what it is.
        unsafe {
            ffi::sqlite3_busy_handler(handle.db(), Some(busy), pointer);
            ffi::sqlite3_progress_handler(
                handle.db(),
                STEPS_BETWEEN_CHECKS,
                Some(progress),
                pointer,
            );
        }
        handle
    }

    fn db(&self) -> *mut ffi::sqlite3 {
        // SAFETY: nothing here closes the connection.
        unsafe { self.connection.handle() }
    }

    pub fn connection(&self) -> &rusqlite::Connection {
        &self.connection
    }

    fn failure(&self) -> Failure {
        // SAFETY: the connection is open, and the message is copied before its next use.
        unsafe {
            Failure {
                code: ffi::sqlite3_extended_errcode(self.db()),
                message: text(ffi::sqlite3_errmsg(self.db())).unwrap_or_default(),
                compiling: false,
            }
        }
    }

    /// Compiles the first statement of `sql`, unless it has none, and tells how many bytes it took.
    pub fn prepare(&mut self, sql: &CStr) -> Result<(Option<Key>, usize), Failure> {
        let (mut statement, mut tail) = (null_mut(), null());
        // SAFETY: `sql` ends in a NUL, and on success `tail` points into it.
        let length = unsafe {
            match ffi::sqlite3_prepare_v2(self.db(), sql.as_ptr(), -1, &mut statement, &mut tail) {
                ffi::SQLITE_OK => tail.offset_from_unsigned(sql.as_ptr()),
                _ => {
                    return Err(Failure {
                        compiling: true,
                        ..self.failure()
                    });
                }
            }
        };
        let key = NonNull::new(statement).map(|statement| {
            let at = self.free.pop().unwrap_or_else(|| {
                self.statements.push(None);
                self.statements.len() - 1
            });
            self.statements[at] = Some(statement);
            Key(at)
        });
        Ok((key, length))
    }

    pub fn finalize(&mut self, key: Key) {
        if let Some(statement) = self.statements[key.0].take() {
            // SAFETY: this was the only pointer to it.
            unsafe { ffi::sqlite3_finalize(statement.as_ptr()) };
            self.free.push(key.0);
        }
    }

    pub fn statement(&mut self, key: &Key) -> Statement<'_> {
        let statement = self.statements[key.0].expect("a key is for its own connection");
        Statement {
            statement: statement.as_ptr(),
            handle: self,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        (0..self.statements.len()).for_each(|at| self.finalize(Key(at)));
    }
}

/// Binds the parameters of a statement. The values live for `'v`.
pub struct Binder<'v> {
    statement: *mut ffi::sqlite3_stmt,
    status: c_int,
    copies: ffi::sqlite3_destructor_type,
    values: std::marker::PhantomData<fn(&'v ()) -> &'v ()>,
}

impl<'v> Binder<'v> {
    /// Binds the parameter at a position, from zero.
    #[inline(always)]
    pub fn bind(&mut self, at: usize, value: ValueRef<'v>) {
        let (statement, at, copies) = (self.statement, at as c_int + 1, self.copies);
        // A slice's pointer is never null, which SQLite would take for NULL.
        // SAFETY: SQLite either copies the bytes now, or reads them only in `Statement::run`,
        // which `'v` outlasts and which unbinds them.
        self.status |= unsafe {
            match value {
                ValueRef::Null => ffi::sqlite3_bind_null(statement, at),
                ValueRef::Integer(n) => ffi::sqlite3_bind_int64(statement, at, n),
                ValueRef::Real(n) => ffi::sqlite3_bind_double(statement, at, n),
                ValueRef::Text(text) => {
                    let (start, length) = (text.as_ptr().cast(), text.len() as u64);
                    let utf8 = ffi::SQLITE_UTF8 as u8;
                    ffi::sqlite3_bind_text64(statement, at, start, length, copies, utf8)
                }
                ValueRef::Blob(bytes) => {
                    let (start, length) = (bytes.as_ptr().cast(), bytes.len() as u64);
                    ffi::sqlite3_bind_blob64(statement, at, start, length, copies)
                }
            }
        };
    }
}

impl Statement<'_> {
    #[inline]
    fn bind<'v>(
        &mut self,
        copies: ffi::sqlite3_destructor_type,
        bind: impl FnOnce(&mut Binder<'v>),
    ) -> Result<(), Failure> {
        let mut binder = Binder {
            statement: self.statement,
            status: ffi::SQLITE_OK,
            copies,
            values: std::marker::PhantomData,
        };
        bind(&mut binder);
        match binder.status {
            ffi::SQLITE_OK => Ok(()),
            code => Err(Failure {
                compiling: false,
                code,
                message: "a value is too large for SQLite".into(),
            }),
        }
    }

    /// Binds copies of some values, for [`Statement::step`].
    pub fn start<'v>(&mut self, bind: impl FnOnce(&mut Binder<'v>)) -> Result<(), Failure> {
        self.bind(ffi::SQLITE_TRANSIENT(), bind)
    }

    /// Runs to the end with values that are not copied.
    #[inline]
    pub fn run<'v>(&mut self, bind: impl FnOnce(&mut Binder<'v>)) -> Result<(), Failure> {
        struct Unbind(*mut ffi::sqlite3_stmt);
        impl Drop for Unbind {
            fn drop(&mut self) {
                // SAFETY: the statement is alive for all of `run`.
                unsafe {
                    ffi::sqlite3_reset(self.0);
                    ffi::sqlite3_clear_bindings(self.0);
                }
            }
        }
        let _unbind = Unbind(self.statement);
        self.bind(ffi::SQLITE_STATIC(), bind)?;
        while self.step()? {}
        Ok(())
    }

    /// Whether there is another row.
    #[inline]
    pub fn step(&mut self) -> Result<bool, Failure> {
        // SAFETY: the statement is alive, and so are the values that are bound to it.
        match unsafe { ffi::sqlite3_step(self.statement) } {
            ffi::SQLITE_ROW => Ok(true),
            ffi::SQLITE_DONE => Ok(false),
            _ => Err(self.handle.failure()),
        }
    }

    /// Ends a run of steps, and lets go of its locks.
    pub fn reset(&mut self) {
        // SAFETY: the statement is alive.
        unsafe { ffi::sqlite3_reset(self.statement) };
    }

    pub fn is_read_only(&self) -> bool {
        // SAFETY: the statement is alive.
        unsafe { ffi::sqlite3_stmt_readonly(self.statement) != 0 }
    }

    /// The name of each parameter; empty for `?`.
    pub fn parameters(&self) -> Vec<String> {
        // SAFETY: the statement is alive, and each name is copied at once.
        unsafe {
            (1..=ffi::sqlite3_bind_parameter_count(self.statement))
                .map(|at| text(ffi::sqlite3_bind_parameter_name(self.statement, at)))
                .map(Option::unwrap_or_default)
                .collect()
        }
    }

    /// The name and declared type of each column of the result. Both may change at the first step.
    pub fn columns(&self) -> Vec<(String, String)> {
        // SAFETY: the statement is alive, and each text is copied at once.
        unsafe {
            let column = |at| {
                let name = text(ffi::sqlite3_column_name(self.statement, at));
                let declared = text(ffi::sqlite3_column_decltype(self.statement, at));
                (name.unwrap_or_default(), declared.unwrap_or_default())
            };
            (0..ffi::sqlite3_column_count(self.statement))
                .map(column)
                .collect()
        }
    }

    /// A value of the row that the last step gave.
    #[inline]
    pub fn value(&mut self, column: usize) -> ValueRef<'_> {
        // SAFETY: no other thread has the connection, so the value needs no mutex. Its bytes stay
        // until the statement is next used, which the borrow prevents.
        unsafe {
            let value = ffi::sqlite3_column_value(self.statement, column as c_int);
            let bytes = |start: *const u8| match start.is_null() {
                true => &[][..],
                false => {
                    std::slice::from_raw_parts(start, ffi::sqlite3_value_bytes(value) as usize)
                }
            };
            match ffi::sqlite3_value_type(value) {
                ffi::SQLITE_INTEGER => ValueRef::Integer(ffi::sqlite3_value_int64(value)),
                ffi::SQLITE_FLOAT => ValueRef::Real(ffi::sqlite3_value_double(value)),
                ffi::SQLITE_TEXT => ValueRef::Text(bytes(ffi::sqlite3_value_text(value))),
                ffi::SQLITE_BLOB => ValueRef::Blob(bytes(ffi::sqlite3_value_blob(value).cast())),
                _ => ValueRef::Null,
            }
        }
    }
}

/// # Safety
/// `start` is null or points to text that ends in a NUL.
unsafe fn text(start: *const c_char) -> Option<String> {
    if start.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) };
    Some(text.to_string_lossy().into_owned())
}
