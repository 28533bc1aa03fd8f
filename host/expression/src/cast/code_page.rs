//! Checks that a code page can hold a text. The text itself stays Unicode.

use encoding_rs::{EncoderResult, Encoding};
use feedmill_plugin_api::{Error, Result};

use crate::bind::Site;
use crate::node::Node;
use crate::types::Ty;

#[derive(Clone, Copy, Debug)]
pub struct CodePage {
    number: u32,
    /// `None` for a page whose characters are not known, which is taken to hold any.
    encoding: Option<&'static Encoding>,
}

impl CodePage {
    pub fn new(number: u32) -> Self {
        let encoding = match feedmill_fields::Encoding::of_code_page(number) {
            Some(feedmill_fields::Encoding::Web(web)) if web.is_ascii_compatible() => Some(web),
            _ => None,
        };
        Self { number, encoding }
    }

    /// Fails text that has a character outside the page, or more bytes there than its length.
    pub fn check(self, site: &Site, node: Node) -> Node {
        let (ty @ Ty::Text(most), Some(encoding)) = (node.ty, self.encoding) else {
            return node;
        };
        site.call(node, [], ty, 1, move |call| {
            let texts = call.texts(0);
            if !texts.all().is_ascii() {
                let mut room = Vec::new();
                call.collect(|row| match texts.get(row) {
                    text if text.is_ascii() => Ok(()),
                    text => self.holds(encoding, text, most, &mut room),
                });
            }
            call.less_failures(&call.arguments[0])
        })
    }

    fn holds(
        self,
        encoding: &'static Encoding,
        text: &str,
        most: Option<u32>,
        room: &mut Vec<u8>,
    ) -> Result<()> {
        let number = self.number;
        room.resize(text.len() * 2 + 8, 0);
        let encoded = encoding
            .new_encoder()
            .encode_from_utf8_without_replacement(text, room, true);
        let message = match (encoded, most) {
            ((EncoderResult::Unmappable(c), ..), _) => format!("code page {number} has no `{c}`"),
            ((_, _, bytes), Some(most)) if bytes > most as usize => {
                format!("the text takes more than {most} bytes in code page {number}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(message).help("DT_WSTR holds any character"))
    }
}
