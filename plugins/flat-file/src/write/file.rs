//! One file, from item to item: its opening is written once, and all of its rows are alike.

use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use feedmill_fields::Encoding;
use feedmill_plugin_api::host::{self, Closer, Input, OutputFile};
use feedmill_plugin_api::prelude::*;

use super::layout::Layout;

/// How far into a file its header is looked for, past a title that may have been another.
const LONGEST_TITLE: usize = 64 << 10;

pub fn plan(layout: Layout) -> Arc<dyn Stage> {
    let layout = Arc::new(layout);
    let shape = Shape {
        merges_items: true,
        ..Shape::default()
    };
    let start = move |_| {
        let file = layout.host.create(&layout.path)?;
        let begun = host::attached(&*file, Begun::default);
        let admitted = begun.admit(&layout, &*file);
        admitted.map_err(|error| error.file(&layout.path))?;
        let layout = layout.clone();
        Ok(Arc::new(Writing(Arc::new(Target {
            layout,
            file,
            begun,
        }))) as _)
    };
    stage::Plan::new(shape, start).stage()
}

#[derive(Default)]
struct Begun {
    /// The layout of the item that began the file, which later ones must share.
    first: Mutex<Option<Arc<Layout>>>,
    /// The length at which the file ends in the middle of a line, or 0.
    unended: AtomicU64,
}

impl Begun {
    fn admit(self: &Arc<Self>, layout: &Arc<Layout>, file: &dyn OutputFile) -> Result<()> {
        // An empty input file has no columns, and adds nothing.
        if layout.columns.is_empty() {
            return Ok(());
        }
        let mut first = stage::lock(&self.first);
        let fits = match &*first {
            Some(first) => {
                let alike =
                    |(a, b): (&Column, &Column)| a.name.to_lowercase() == b.name.to_lowercase();
                first.columns.len() == layout.columns.len()
                    && first.columns.iter().zip(&layout.columns).all(alike)
            }
            None if file.written() == 0 => true,
            // A file that was there, or was finished for a commit, has only its bytes to go by.
            None => {
                let input = layout.host.open(&layout.path)?;
                // Opening it has made the host let go of this.
                file.attach(self.clone());
                if !ends_a_row(&input, &layout.row_end)? {
                    self.unended.store(file.written(), Relaxed);
                }
                has_header(input.reopen()?, layout)?
            }
        };
        if !fits {
            let names: Vec<&str> = layout.columns.iter().map(|it| &*it.name).collect();
            let names = names.join(", ");
            return Err(Error::new(format!("these rows' columns are not those that the file was begun with: {names}"))
                .help("give them the file's columns, `delimiter`, `row_end` and `encoding`, or a file of their own, as with `${item.stem}` in `path`"));
        }
        if first.is_none() {
            file.starts_with(&layout.opening[0], &layout.opening[1]);
            *first = Some(layout.clone());
        }
        Ok(())
    }
}

fn has_header(input: Arc<dyn Input>, layout: &Layout) -> Result<bool> {
    let (mut head, header) = (Vec::new(), &layout.header);
    let most = LONGEST_TITLE + layout.opening[0].len() + header.len();
    host::Reader(input)
        .take(most as u64)
        .read_to_end(&mut head)?;
    if let Some((encoding, length)) = Encoding::marked(&head) {
        if encoding != layout.charset.encoding {
            return Err(Error::new(format!(
                "its byte order mark shows that it is not in {}",
                layout.charset
            ))
            .help("set `encoding` to the file's"));
        }
        head.drain(..length);
    }
    // A file of nothing but a header may lack its last row end.
    head.extend(&layout.row_end);
    let ends_title = |at| {
        let before = &head[..at];
        before.ends_with(&layout.row_end) || before.ends_with(b"\n") || before.ends_with(b"\n\0")
    };
    Ok(head.starts_with(header)
        || (layout.has_title && memchr::memmem::find_iter(&head, header).any(ends_title)))
}

fn ends_a_row(input: &Arc<dyn Input>, row_end: &[u8]) -> Result<bool> {
    let mut tail = vec![0; row_end.len()];
    if let Some(size) = input.size() {
        input.read_at(size.saturating_sub(tail.len() as u64), &mut tail)?;
        return Ok(tail == row_end);
    }
    let mut block = vec![0; 64 << 10];
    while let read @ 1.. = input.read(&mut block)? {
        tail.extend(&block[..read]);
        tail.drain(..read);
    }
    Ok(tail == row_end)
}

/// Text holds nothing back, so cutting the file undoes an item whole.
impl Closer for Begun {
    fn mark(&self) -> u64 {
        stage::lock(&self.first).is_some().into()
    }

    fn rewind(&self, was_begun: u64) -> Result<()> {
        stage::lock(&self.first).take_if(|_| was_begun == 0);
        Ok(())
    }

    fn close(&self) -> Result<()> {
        Ok(())
    }
}

struct Target {
    layout: Arc<Layout>,
    file: Arc<dyn OutputFile>,
    begun: Arc<Begun>,
}

impl Target {
    fn begin(&self) -> Result<()> {
        let Self {
            layout,
            file,
            begun,
        } = self;
        match file.written() {
            _ if layout.columns.is_empty() => Ok(()),
            0 => file.write(&layout.opening.concat()),
            length if length == begun.unended.load(Relaxed) => {
                file.write(&layout.packing.pack(layout.row_end.clone())?)
            }
            _ => Ok(()),
        }
    }
}

struct Writing(Arc<Target>);

impl Run for Writing {
    fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        let (target, bytes) = (self.0.clone(), self.0.layout.bytes(&batch)?);
        out.in_order(stage::work(move |_| {
            target.begin()?;
            target.file.write(&bytes)
        }))
    }

    fn finish(&self) -> Result<()> {
        self.0.begin()
    }
}
