//! XML as an owned tree, with prefixes dropped from all names. No entity of a DTD is ever read.

use std::fmt::Write;

use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesStart, Event};

use crate::secrets;

pub const MAX_BYTES: u64 = 128 << 20;
const MAX_DEPTH: usize = 200;
const MAX_ELEMENTS: usize = 2_000_000;

#[derive(Default)]
pub struct Element {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

/// Stands for an element that is not there, so that all it holds reads as empty.
pub static MISSING: Element = Element {
    name: String::new(),
    attributes: Vec::new(),
    children: Vec::new(),
    text: String::new(),
};

fn broken(cause: impl std::fmt::Display) -> String {
    format!("its XML is broken: {cause}")
}

impl Element {
    pub fn parse(bytes: &[u8]) -> Result<Element, String> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err("it is not XML in UTF-8 or UTF-16".into());
        }
        let text = text.replace("\r\n", "\n");
        let mut reader = Reader::from_str(&text);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut count) = (vec![Element::default()], 0);
        loop {
            let event = reader.read_event().map_err(|error| {
                let before = text.bytes().take(reader.error_position() as usize);
                let line = before.filter(|&byte| byte == b'\n').count() + 1;
                format!("its XML is broken in line {line}: {error}")
            })?;
            let text = match event {
                Event::Start(_) if open.len() > MAX_DEPTH || count >= MAX_ELEMENTS => {
                    return Err(format!(
                        "its XML has over {MAX_ELEMENTS} elements, or is nested over {MAX_DEPTH} deep"
                    ));
                }
                Event::Start(start) => {
                    count += 1;
                    open.push(Element::opened(&start)?);
                    continue;
                }
                Event::End(_) => {
                    if let (Some(closed), Some(parent)) = (open.pop(), open.last_mut()) {
                        parent.children.push(closed);
                    }
                    continue;
                }
                Event::Text(text) => String::from_utf8_lossy(&text).into_owned(),
                Event::CData(text) => String::from_utf8_lossy(&text).into_owned(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", String::from_utf8_lossy(&name));
                    unescape(&reference).map_err(broken)?.into_owned()
                }
                Event::DocType(_) => return Err("its XML has a DTD, which no package has".into()),
                Event::Eof if open.len() > 1 => return Err(broken("it ends too early")),
                Event::Eof => break,
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text += &text;
            }
        }
        let root = open.pop().and_then(|mut top| top.children.pop());
        root.ok_or_else(|| "it holds no XML".into())
    }

    fn opened(start: &BytesStart) -> Result<Element, String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut element = Element {
            name: text(start.local_name().as_ref()),
            ..Element::default()
        };
        for attribute in start.attributes() {
            let attribute = attribute.map_err(broken)?;
            if attribute.key.as_namespace_binding().is_none() {
                let value = unescape(&text(&attribute.value))
                    .map_err(broken)?
                    .replace("\r\n", "\n");
                element
                    .attributes
                    .push((text(attribute.key.local_name().as_ref()), value));
            }
        }
        Ok(element)
    }

    pub fn called(name: &str) -> Element {
        Element {
            name: name.into(),
            ..Element::default()
        }
    }

    pub fn set(&mut self, attribute: &str, value: &str) {
        self.attributes.retain(|(key, _)| key != attribute);
        self.attributes.push((attribute.into(), value.into()));
    }

    /// Gives a property an expression, which one that was saved overrides.
    pub fn compute(&mut self, property: &str, expression: String) {
        let mut element = Element::called("PropertyExpression");
        element.set("Name", property);
        element.set("Added", "True");
        element.text = expression;
        let is_earlier = |it: &Element| it.is("Added") && it.get("Name") == property;
        self.children.retain(|it| !is_earlier(it));
        self.children.push(element);
    }

    /// It is added if it is not there.
    pub fn child_mut(&mut self, name: &str) -> &mut Element {
        let found = self.children.iter().position(|it| it.name == name);
        let at = found.unwrap_or(self.children.len());
        self.children
            .extend(found.is_none().then(|| Element::called(name)));
        &mut self.children[at]
    }

    /// An attribute, or `""`.
    pub fn get(&self, name: &str) -> &str {
        let found = self.attributes.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    pub fn is(&self, name: &str) -> bool {
        is_true(self.get(name))
    }

    pub fn number(&self, name: &str) -> u32 {
        self.get(name).parse().unwrap_or(0)
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &'static str) -> &Element {
        self.all(name).next().unwrap_or(&MISSING)
    }

    /// The children of the child called `name`.
    pub fn list(&self, name: &'static str) -> &[Element] {
        &self.child(name).children
    }

    /// The settings of a task, connection or enumerator.
    pub fn data(&self) -> &Element {
        self.list("ObjectData").first().unwrap_or(&MISSING)
    }

    /// A `<Property Name=…>` of the control flow, or a `<property name=…>` of a data flow.
    pub fn setting(&self, name: &str) -> &Element {
        let mut all = self
            .all("Property")
            .chain(self.list("properties"))
            .chain(self.list("Properties"));
        let found = all.find(|it| it.get("Name") == name || it.get("name") == name);
        found.unwrap_or(&MISSING)
    }

    pub fn property(&self, name: &str) -> &str {
        &self.setting(name).text
    }

    /// The expression that overrides a property, if one does.
    pub fn expression(&self, property: &str) -> Option<&str> {
        let all = self
            .all("PropertyExpression")
            .filter(|it| it.get("Name") == property);
        all.map(|it| it.text.trim()).find(|text| !text.is_empty())
    }

    /// It and all inside it, less what is disabled.
    pub fn enabled(&self) -> Vec<&Element> {
        let inner = self.children.iter().filter(|child| !child.is_disabled());
        std::iter::once(self)
            .chain(inner.flat_map(Element::enabled))
            .collect()
    }

    pub fn is_disabled(&self) -> bool {
        self.is("Disabled") && self.expression("Disable").is_none()
    }

    /// As XML for a person to read, with no secrets and no compiled code.
    pub fn show(&self, depth: usize, out: &mut String) {
        let shown = |text: &str| escape(secrets::hide(text)).into_owned();
        let (indent, name) = ("  ".repeat(depth), &self.name);
        if self.is("Sensitive")
            || self.is("Encrypted")
            || name == "BinaryItem"
            || self.get("name") == "BinaryCode"
        {
            return;
        }
        let _ = write!(out, "{indent}<{name}");
        let is_variable = matches!(&**name, "Variable" | "PackageParameter");
        let object = if is_variable {
            self.get("ObjectName")
        } else {
            ""
        };
        let secret = [name, self.get("name"), self.get("Name"), object]
            .into_iter()
            .any(secrets::is_secret_name);
        for (key, value) in self
            .attributes
            .iter()
            .filter(|(key, _)| !(secrets::is_secret_name(key) || secret && key == "Expression"))
        {
            let _ = write!(out, " {key}=\"{}\"", shown(value));
        }
        if secret || self.children.is_empty() {
            let _ = writeln!(
                out,
                ">{}</{name}>",
                shown(if secret { "" } else { &self.text })
            );
        } else {
            out.push_str(">\n");
            self.children
                .iter()
                .for_each(|child| child.show(depth + 1, out));
            let _ = writeln!(out, "{indent}</{name}>");
        }
    }
}

pub fn is_true(text: &str) -> bool {
    matches!(text, "True" | "true" | "-1" | "1")
}
