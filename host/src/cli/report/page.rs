//! The report as HTML that needs nothing else, and runs no script.

use std::fmt::{self, Formatter};

use indexmap::IndexMap;
use indicatif::HumanCount;

use super::diagram::Diagram;
use super::{Escaped, Run};
use crate::cli::journal::Record;
use crate::pipeline::{Body, Pipeline, Task};
use crate::run::Failure;

pub struct Page<'a> {
    pub pipeline: &'a Pipeline,
    /// The newest first.
    pub runs: &'a IndexMap<String, Run>,
    /// Why the ledger could not be read.
    pub trouble: Option<&'a Failure>,
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = Escaped(&self.pipeline.source.name);
        write!(
            f,
            "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <title>{name}: feedmill report</title><style>{}</style><h1>{name}</h1>",
            include_str!("page.css")
        )?;
        match self.runs.values().next() {
            Some(run) => write!(
                f,
                "<p>{} The latest run began at {}.</p>",
                status(run),
                self.time(run.time)
            )?,
            None => f.write_str("<p>No run is known yet.</p>")?,
        }
        if let Some(failure) = self.trouble {
            write!(
                f,
                "<p class=\"error\">The ledger could not be read: {}</p>",
                Escaped(&failure.message())
            )?;
        }
        f.write_str("<h2>Flows</h2>")?;
        self.flows(f, &self.pipeline.tasks, "")?;
        self.recent_runs(f)?;
        self.rejects(f)?;
        f.write_str("</html>\n")
    }
}

fn status(run: &Run) -> &'static str {
    match &run.record {
        Some(record) if record.failed => r#"<span class="status failed">failed</span>"#,
        Some(_) => r#"<span class="status ok">ok</span>"#,
        None => {
            r#"<span class="status" title="Only the ledger knows of it: it ran elsewhere, or was killed">ledger only</span>"#
        }
    }
}

impl Page<'_> {
    fn time(&self, ticks: i64) -> String {
        self.pipeline.local_time(ticks)
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.runs.values().filter_map(|run| run.record.as_ref())
    }

    /// Each flow, with the counts of the latest run in which it had rows.
    fn flows(&self, f: &mut Formatter, tasks: &[Task], prefix: &str) -> fmt::Result {
        for task in tasks {
            let name = format!("{prefix}{}", task.name);
            let flow = match &task.body {
                Body::Flow(flow) => flow,
                Body::Pipeline(_) => {
                    self.flows(f, task.inner(), &format!("{name} / "))?;
                    continue;
                }
                _ => {
                    self.flows(f, task.inner(), prefix)?;
                    continue;
                }
            };
            let record = self.records().find(|it| {
                it.sent
                    .iter()
                    .any(|sent| sent.task == name && sent.rows > 0)
            });
            let sent = record
                .iter()
                .flat_map(|it| &it.sent)
                .filter(|sent| sent.task == name)
                .collect();
            let when = record.map_or("no rows yet".into(), |it| {
                format!("rows in the run at {}", self.time(it.started))
            });
            write!(
                f,
                "<h3>{} <small>{when}</small></h3><figure>{}</figure>",
                Escaped(&name),
                Diagram { flow, sent }
            )?;
        }
        Ok(())
    }

    fn recent_runs(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(r#"<h2>Recent runs</h2><div class="runs"><div class="row head"><span>began</span><span></span><span>took</span>"#)?;
        f.write_str(r#"<span class="n">items</span><span class="n">their rows</span><span class="n">rejects</span></div>"#)?;
        let longest = self
            .records()
            .map(|record| record.seconds)
            .fold(f64::MIN_POSITIVE, f64::max);
        for (id, run) in self.runs {
            let (record, time) = (run.record.as_ref(), self.time(run.time));
            let took = record.map(|it| {
                format!(
                    r#"<i style="width:{:.0}%"></i> {:.2} s"#,
                    60.0 * it.seconds / longest,
                    it.seconds
                )
            });
            let rejects = record
                .map(|it| HumanCount(it.rejects.iter().map(|kind| kind.rows).sum()).to_string());
            write!(
                f,
                r#"<details{}><summary class="row">"#,
                if record.is_some_and(|it| it.failed) {
                    " open"
                } else {
                    ""
                }
            )?;
            write!(
                f,
                "<span>{time}</span><span>{}</span><span>{}</span>",
                status(run),
                took.unwrap_or_default()
            )?;
            for count in [
                HumanCount(run.items).to_string(),
                HumanCount(run.item_rows).to_string(),
                rejects.unwrap_or_default(),
            ] {
                write!(f, r#"<span class="n">{count}</span>"#)?;
            }
            f.write_str("</summary><section>")?;
            for error in record.iter().flat_map(|it| &it.errors) {
                write!(f, r#"<p class="error">{}</p>"#, Escaped(error))?;
            }
            write!(
                f,
                "<pre>{}\nrun {}</pre>",
                Escaped(record.map_or("", |it| &it.summary)),
                Escaped(id)
            )?;
            Self::items(f, run)?;
            f.write_str("</section></details>")?;
        }
        f.write_str("</div>")
    }

    fn items(f: &mut Formatter, run: &Run) -> fmt::Result {
        if run.shown.is_empty() {
            return Ok(());
        }
        f.write_str(r#"<table><tr><th>item<th>into<th class="n">rows"#)?;
        for (item, target, rows) in &run.shown {
            write!(
                f,
                r#"<tr><td>{}<td>{}<td class="n">{}"#,
                Escaped(item),
                Escaped(target),
                HumanCount(*rows)
            )?;
        }
        f.write_str("</table>")?;
        match run.items - run.shown.len() as u64 {
            0 => Ok(()),
            more => write!(
                f,
                "<p>And {} more, which <code>feedmill history</code> lists.</p>",
                HumanCount(more)
            ),
        }
    }

    fn rejects(&self, f: &mut Formatter) -> fmt::Result {
        let mut reasons = IndexMap::<_, (u64, Vec<_>)>::new();
        for (record, kind) in self
            .records()
            .flat_map(|record| record.rejects.iter().map(move |kind| (record, kind)))
        {
            let (rows, places) = reasons
                .entry((&kind.stage, &kind.column, &kind.reason))
                .or_default();
            *rows += kind.rows;
            places.push((record.started, kind));
        }
        reasons.sort_by_key(|_, (rows, _)| std::cmp::Reverse(*rows));
        f.write_str(if reasons.is_empty() {
            "<h2>Rejects</h2><p>None in these runs.</p>"
        } else {
            "<h2>Rejects</h2>"
        })?;
        for (at, ((stage, column, reason), (rows, places))) in reasons.into_iter().enumerate() {
            let column = column
                .as_ref()
                .map(|name| format!(", column {name}"))
                .unwrap_or_default();
            write!(
                f,
                r#"<details{}><summary><b>{}</b> {} "#,
                if at < 3 { " open" } else { "" },
                HumanCount(rows),
                Escaped(reason)
            )?;
            write!(
                f,
                "<small>{}{}</small></summary><section>",
                Escaped(stage),
                Escaped(&column)
            )?;
            f.write_str(r#"<table><tr><th>file<th class="n">rows<th>lines<th>run"#)?;
            for (started, kind) in places {
                let mut lines: Vec<String> = kind.lines.iter().map(u64::to_string).collect();
                lines.extend(
                    (!lines.is_empty() && kind.rows > lines.len() as u64).then(|| "…".into()),
                );
                let file = Escaped(kind.file.as_deref().unwrap_or("others"));
                write!(
                    f,
                    r#"<tr><td>{file}<td class="n">{}<td>{}<td>{}"#,
                    HumanCount(kind.rows),
                    lines.join(", "),
                    self.time(started)
                )?;
            }
            f.write_str("</table></section></details>")?;
        }
        Ok(())
    }
}
