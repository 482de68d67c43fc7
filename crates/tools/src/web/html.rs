//! HTML as text that a model reads well: its words, with headings, lists, code and links marked as in Markdown.
//!
//! It is one pass over the tokens and builds no tree, so no nesting makes it slow or deep.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use reqwest::Url;

/// Links are made absolute, so a page's text can be far longer than the page.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// Elements whose content is no part of a page's text.
const HIDDEN: [&str; 7] = ["script", "style", "template", "svg", "iframe", "noembed", "noframes"];

/// `url` is where the page came from.
pub fn readable(html: &str, url: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    // Without this, a `<` in a script would open a tag.
    emitter.naively_switch_states(true);
    let mut writer = Writer { url, text: String::new(), hidden: None, is_code: false, link: None };
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => writer.open(&tag),
            Token::EndTag(tag) => writer.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => writer.write(&String::from_utf8_lossy(&text)),
            _ => {}
        }
        if writer.text.len() > MAX_TEXT_BYTES {
            return writer.text + "\n[The rest of the page is left out.]";
        }
    }
    writer.text.trim().to_owned()
}

struct Writer<'a> {
    url: &'a Url,
    text: String,
    /// The hidden element that is open, and how many of its name are.
    hidden: Option<(String, usize)>,
    /// Inside `pre`, where white space counts.
    is_code: bool,
    /// The target of the open link, and the length of the text as it opened.
    link: Option<(String, usize)>,
}

impl Writer<'_> {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = String::from_utf8_lossy(&tag.name);
        let attribute = |name: &str| tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value));
        if let Some((hidden, depth)) = &mut self.hidden {
            *depth += usize::from(*hidden == name && !tag.self_closing);
            return;
        }
        self.end_lines(line_ends_around(&name));
        match &*name {
            "svg" if tag.self_closing => {}
            name if HIDDEN.contains(&name) => self.hidden = Some((name.to_owned(), 1)),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.write(&("#".repeat(name[1..].parse().unwrap_or(1)) + " ")),
            "li" => self.write("- "),
            "td" | "th" => self.write(" | "),
            "br" => self.text.push('\n'),
            "code" if !self.is_code => self.text.push('`'),
            "pre" => {
                self.text.push_str("```\n");
                self.is_code = true;
            }
            "a" if !self.is_code => self.link = attribute("href").map(|target| (target.into_owned(), self.text.len())),
            "img" => {
                if let Some(alt) = attribute("alt").filter(|alt| !alt.trim().is_empty()) {
                    self.write(&format!("[image: {alt}]"));
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        if let Some((hidden, depth)) = &mut self.hidden {
            *depth -= usize::from(hidden == name);
            self.hidden.take_if(|(_, depth)| *depth == 0);
            return;
        }
        match name {
            "a" => self.end_link(),
            "code" if !self.is_code => self.text.push('`'),
            "pre" if self.is_code => {
                self.text.push_str(if self.text.ends_with('\n') { "```" } else { "\n```" });
                self.is_code = false;
            }
            _ => {}
        }
        self.end_lines(line_ends_around(name));
    }

    fn write(&mut self, text: &str) {
        if self.hidden.is_some() {
            return;
        }
        for letter in text.chars() {
            if self.is_code || !letter.is_whitespace() {
                self.text.push(letter);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    /// Only a link that has text, and leads to another page, is worth its tokens.
    fn end_link(&mut self) {
        let Some((target, start)) = self.link.take() else { return };
        if self.text.len() > start
            && !target.starts_with('#')
            && let Ok(url) = self.url.join(&target)
            && matches!(url.scheme(), "http" | "https")
        {
            self.write(&format!(" <{url}>"));
        }
    }

    /// Makes the text end with at least `count` line ends. A list's marker stays with the item's first block.
    fn end_lines(&mut self, count: usize) {
        if count == 0 || self.text.ends_with("\n- ") {
            return;
        }
        if !self.is_code && self.text.ends_with(' ') {
            self.text.pop();
        }
        let present = self.text.bytes().rev().take(count).take_while(|&byte| byte == b'\n').count();
        self.text.push_str(&"\n".repeat(count - present));
    }
}

fn line_ends_around(element: &str) -> usize {
    match element {
        "title" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "p" | "pre" | "blockquote" | "table" | "hr" => 2,
        "div" | "section" | "article" | "main" | "header" | "footer" | "nav" | "aside" | "form" | "figure" => 1,
        "ul" | "ol" | "li" | "dl" | "dt" | "dd" | "tr" | "caption" | "figcaption" | "summary" | "option" => 1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(html: &str) -> String {
        readable(html, &"https://docs.example/guide/start".parse().unwrap())
    }

    #[test]
    fn a_page_keeps_its_words_and_their_structure() {
        for (html, wanted) in [
            ("<title>T</title><H2>One\r\n two</H2><p>a &amp; b&nbsp;<b>c</b>d", "T\n\n## One two\n\na & b cd"),
            ("a<script>if (1<b) '</p>'</script><style>p{}</style><!-- c --><svg><svg></svg>x</svg><svg/>b", "ab"),
            ("<ul><li>a<li><p>b</ul>", "- a\n- b"),
            (
                "<pre><code>if a:\n    <a href=x>b</a> &lt; c</code></pre><code>d</code>",
                "```\nif a:\n    b < c\n```\n\n`d`",
            ),
            ("<a href='../api?a=1&amp;b'>API</a>.", "API <https://docs.example/api?a=1&b>."),
            ("<a href=#top>Up</a> <a href=javascript:go()>Go</a><a href=/x></a>", "Up Go"),
            ("<table><tr><th>a<th>b<tr><td>1<td><img alt=two></table>", "| a | b\n| 1 | [image: two]"),
        ] {
            assert_eq!(text(html), wanted, "{html}");
        }
    }

    #[test]
    fn neither_depth_nor_links_make_it_grow_without_bound() {
        assert_eq!(text(&format!("{}deep", "<div><b>".repeat(50_000))), "deep");
        let url = format!("https://docs.example/{}/", "a".repeat(8000)).parse().unwrap();
        let links = readable(&"<a href=b>c</a>".repeat(5000), &url);
        assert!(links.len() < MAX_TEXT_BYTES + 9000 && links.ends_with("left out.]"));
    }
}
