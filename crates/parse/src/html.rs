//! HTML as the text that it shows, a line at a time.

use crate::text::pattern;

pattern!(
    /// Only known tags, since logs have their own angle brackets: `<stdout>`, `<0>`, `<unknown>`.
    TAG = r"(?i)<(/?)(a|b|blockquote|body|br|center|code|div|em|font|h[1-6]|head|hr|html|i|li|meta|o:p|ol|p|pre|script|span|strong|style|table|tbody|td|th|thead|title|tr|tt|u|ul|wbr|img|!doctype)(?:\s[^<>]*)?/?>"
);
pattern!(OPEN_TAG = r"(?i)<(?:a|br|div|font|p|span|table|td|tr)(?:\s[^<>]*)?$");
pattern!(ENTITY = r"&(?:nbsp|gt|lt|amp|quot|#\d+);");

/// A line of text is never held longer than this while its end is awaited.
const MAX_HELD_BYTES: usize = 64 << 10;

pub(crate) struct Html {
    /// Tags end the lines, and the file's own line ends are mere spaces.
    flowing: bool,
    preformatted: bool,
    hidden: bool,
    unfinished_tag: String,
    line: String,
    first_number: usize,
}

fn breaks_line(tag: &str) -> bool {
    ["br", "p", "div", "tr", "li", "pre", "hr", "blockquote", "table"].iter().any(|name| tag.eq_ignore_ascii_case(name))
}

impl Html {
    /// None if the start of the file shows no markup.
    pub(crate) fn detect(head: &str) -> Option<Self> {
        let breaks = TAG.captures_iter(head).filter(|tag| breaks_line(&tag[2])).count();
        let (unfinished_tag, line) = (String::new(), String::new());
        let flowing = 3 * breaks > head.lines().count();
        (breaks > 0 || ENTITY.is_match(head)).then_some(Self {
            flowing,
            preformatted: false,
            hidden: false,
            unfinished_tag,
            line,
            first_number: 0,
        })
    }

    /// Calls `emit` with each line of text that ends here, and the number of the file's line where it began.
    pub(crate) fn feed(&mut self, number: usize, source: &str, emit: &mut impl FnMut(usize, &str)) {
        let mut source = std::mem::take(&mut self.unfinished_tag) + source;
        if let Some(open) = OPEN_TAG.find(&source).filter(|open| open.len() < MAX_HELD_BYTES) {
            self.unfinished_tag = source.split_off(open.start()) + " ";
        }
        let mut done = 0;
        for tag in TAG.captures_iter(&source) {
            let (whole, opens, name) = (tag.get_match(), tag[1].is_empty(), tag[2].to_ascii_lowercase());
            self.add(number, &source[done..whole.start()]);
            done = whole.end();
            match name.as_str() {
                "pre" => self.preformatted = opens,
                "style" | "script" | "title" => self.hidden = opens,
                "td" | "th" => self.add(number, " "),
                _ => {}
            }
            if name == "br" || (breaks_line(&name) && !self.line.trim().is_empty()) {
                self.flush(emit);
            }
        }
        self.add(number, &source[done..]);
        let continues = (self.flowing && !self.preformatted) || !self.unfinished_tag.is_empty();
        if continues && self.line.len() < MAX_HELD_BYTES {
            self.line.push(' ');
        } else {
            self.flush(emit);
        }
    }

    fn add(&mut self, number: usize, text: &str) {
        if self.line.trim().is_empty() {
            self.first_number = number;
            self.line.clear();
        }
        if !self.hidden {
            self.line.push_str(text);
        }
    }

    pub(crate) fn flush(&mut self, emit: &mut impl FnMut(usize, &str)) {
        emit(self.first_number, &htmlize::unescape(self.line.as_str()));
        self.line.clear();
    }
}
