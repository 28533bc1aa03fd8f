//! A flow as an SVG diagram, with row counts on its edges.

use std::fmt;

use indicatif::HumanCount;

use super::Escaped;
use crate::cli::journal::Sent;
use crate::pipeline::{Flow, FlowStage};

const BOX: (usize, usize) = (150, 48);
/// From the corner of one box to that of the next.
const PITCH: (usize, usize) = (270, 78);
const MARGIN: usize = 14;
const MOST_CHARACTERS: usize = 21;

pub struct Diagram<'a> {
    pub flow: &'a Flow,
    /// What its stages sent in the run that is shown.
    pub sent: Vec<&'a Sent>,
}

/// One output that a stage reads, or one that had rows and no reader.
struct Edge<'a> {
    from: usize,
    output: &'a str,
    /// A stage, or a place after the stages for rows that go nowhere.
    to: usize,
}

impl<'a> Diagram<'a> {
    fn rows(&self, stage: usize, output: &str) -> Option<u64> {
        let name = &self.flow.stages.get(stage)?.step.name;
        let is_it =
            |sent: &&&Sent| sent.stage.0 == stage && sent.stage.1 == *name && sent.output == output;
        self.sent.iter().find(is_it).map(|sent| sent.rows)
    }

    fn edges(&self) -> Vec<Edge<'a>> {
        let mut edges = Vec::new();
        for (to, stage) in self.flow.stages.iter().enumerate() {
            edges.extend(stage.inputs.iter().flatten().map(|link| Edge {
                from: link.stage,
                output: &link.output,
                to,
            }));
        }
        let mut to = self.flow.stages.len();
        for Sent {
            stage: (from, _),
            output,
            ..
        } in &self.sent
        {
            let is_read = edges
                .iter()
                .any(|edge| edge.from == *from && edge.output == output);
            if !is_read && !output.is_empty() && self.rows(*from, output) > Some(0) {
                edges.push(Edge {
                    from: *from,
                    output,
                    to,
                });
                to += 1;
            }
        }
        edges
    }

    /// The column and lane of each box. A stage keeps the lane of one that it reads, if no other has.
    fn places(&self, edges: &[Edge]) -> Vec<(usize, usize)> {
        let boxes = edges
            .iter()
            .map(|edge| edge.to + 1)
            .max()
            .unwrap_or(0)
            .max(self.flow.stages.len());
        let (mut places, mut ends) = (Vec::<(usize, usize)>::new(), Vec::new());
        for at in 0..boxes {
            let inputs = || {
                edges
                    .iter()
                    .filter(|edge| edge.to == at)
                    .map(|edge| edge.from)
            };
            let column = inputs().map(|from| places[from].0 + 1).max().unwrap_or(0);
            let lane = inputs()
                .find_map(|from| ends.iter().position(|end| *end == from))
                .unwrap_or(ends.len());
            ends.resize(ends.len().max(lane + 1), at);
            ends[lane] = at;
            places.push((column, lane));
        }
        places
    }
}

/// The line under a stage's name: what it reads or writes, or else its plugin.
fn detail(stage: &FlowStage) -> &str {
    let (step, plugin) = (&stage.step, stage.step.node.get("use"));
    let texts = [step.target(), plugin.and_then(|node| node.as_text())];
    let found = texts.into_iter().flatten().find(|text| *text != step.name);
    if stage.chooses {
        "where, order, limit"
    } else {
        found.unwrap_or_default()
    }
}

fn shortened(text: &str) -> String {
    match text.chars().count() > MOST_CHARACTERS {
        true => text
            .chars()
            .take(MOST_CHARACTERS - 1)
            .chain(['…'])
            .collect(),
        false => text.to_owned(),
    }
}

impl fmt::Display for Diagram<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let edges = self.edges();
        let corner = |(column, lane)| (MARGIN + column * PITCH.0, MARGIN + lane * PITCH.1);
        let corners: Vec<(usize, usize)> = self.places(&edges).into_iter().map(corner).collect();
        let width = corners.iter().map(|it| it.0).max().unwrap_or(0) + BOX.0 + MARGIN;
        let height = corners.iter().map(|it| it.1).max().unwrap_or(0) + BOX.1 + MARGIN;
        write!(
            f,
            r#"<svg viewBox="0 0 {width} {height}" style="width:{width}px;min-width:{}px" role="img">"#,
            width * 2 / 3
        )?;
        for Edge { from, output, to } in &edges {
            let ((x1, y1), (x2, y2)) = (corners[*from], corners[*to]);
            let (x1, y1, y2) = (x1 + BOX.0, y1 + BOX.1 / 2, y2 + BOX.1 / 2);
            let class = if *output == "rejects" {
                "edge bad"
            } else {
                "edge"
            };
            let (bend, turned, tip) = (x1 + 16, x1 + 32, x2 - 7);
            write!(
                f,
                r#"<g class="{class}"><path d="M{x1} {y1}C{bend} {y1} {bend} {y2} {turned} {y2}H{tip}"/>"#
            )?;
            write!(f, r#"<path class="tip" d="M{x2} {y2}l-8 -4v8z"/>"#)?;
            // Edges that end in one stage are told apart before they meet.
            let shared = edges.iter().filter(|edge| edge.to == *to).count() > 1;
            let (x, y, anchor) = if shared && y1 != y2 {
                (x1 + 26, y2 - PITCH.1 / 2, "start")
            } else {
                (x2 - 12, y2, "end")
            };
            if let Some(rows) = self.rows(*from, output) {
                write!(
                    f,
                    r#"<text x="{x}" y="{}" text-anchor="{anchor}">{}</text>"#,
                    y - 7,
                    HumanCount(rows)
                )?;
            }
            write!(
                f,
                r#"<text class="small" x="{x}" y="{}" text-anchor="{anchor}">{}</text></g>"#,
                y + 16,
                Escaped(&shortened(output))
            )?;
        }
        for (at, (x, y)) in corners.into_iter().enumerate() {
            let stage = self.flow.stages.get(at);
            let (class, name, detail) = stage.map_or(("box unread", "not read", ""), |it| {
                ("box", &*it.step.name, detail(it))
            });
            write!(
                f,
                r#"<g class="{class}"><title>{} {}</title>"#,
                Escaped(name),
                Escaped(detail)
            )?;
            write!(
                f,
                r#"<rect x="{x}" y="{y}" width="{}" height="{}" rx="6"/>"#,
                BOX.0, BOX.1
            )?;
            let (middle, first) = (x + BOX.0 / 2, y + if detail.is_empty() { 29 } else { 21 });
            write!(
                f,
                r#"<text x="{middle}" y="{first}">{}</text>"#,
                Escaped(&shortened(name))
            )?;
            write!(
                f,
                r#"<text class="small" x="{middle}" y="{}">{}</text></g>"#,
                y + 38,
                Escaped(&shortened(detail))
            )?;
        }
        f.write_str("</svg>")
    }
}
