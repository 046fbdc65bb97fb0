//! Finding a page's main content: the article or the manual's page, without the menus around it.
//!
//! `measure` counts each element's prose and links, and `boilerplate` recognises menus and the like by their markup.
//! The content is the element whose prose most outweighs its other text. What is left out inside it is boilerplate,
//! blocks of links, and scraps before its first paragraph and after its last.

mod boilerplate;
mod measure;

use foldhash::HashSet;

use super::dom;
use super::tree::{NodeId, NodeRef};
use boilerplate::{Boilerplate, is_heading};
use measure::Page;

/// The least prose that makes an article, in letters.
const MIN_PROSE: i64 = 100;
const MAX_PHRASE: i64 = 50;

/// A page's main content.
pub struct MainContent<'a> {
    pub element: NodeRef<'a>,
    /// How many letters of prose it has.
    pub prose: i64,
    left_out: HashSet<NodeId>,
}

impl<'a> MainContent<'a> {
    /// It is `None` for a page that has too little prose, such as a listing or a form.
    pub fn find(root: NodeRef<'a>) -> Option<Self> {
        let mut page = Page::measure(root);
        spare_wrappers(&mut page, root);
        let values = Values::of(&page, root);
        let candidates = page.elements.iter().filter(|it| !values.is_boilerplate[it.id.index()]);
        let best = candidates.max_by_key(|it| values.net[it.id.index()])?;
        let element = values.narrow(&page, *best);
        let prose = values.prose[element.id.index()];
        let is_enough = prose >= MIN_PROSE || prose > 0 && page.of(element).has_code;
        is_enough.then(|| Self { element, prose, left_out: left_out(&page, element) })
    }

    /// The element that the page itself marks as its content, if it marks just one and this lies within it.
    pub fn as_marked(&self) -> Option<NodeRef<'a>> {
        let is_main = |it: &NodeRef<'_>| it.has_name("main") || it.attr("role") == Some("main");
        let is_article = |it: &NodeRef<'_>| it.has_name("article");
        let root = self.element.tree.root();
        let around = || std::iter::once(self.element).chain(self.element.ancestors());
        let only_article = || around().find(is_article).filter(|_| root.descendants().filter(is_article).count() == 1);
        around().filter(is_main).last().or_else(only_article)
    }

    /// Whether an element inside the content is no part of it.
    pub fn leaves_out(&self, element: NodeRef<'_>) -> bool {
        self.left_out.contains(&element.id)
    }
}

/// Takes the mark of boilerplate off elements that are wrappers around the content, such as `<div class=sidebar-left>`.
fn spare_wrappers(page: &mut Page<'_>, root: NodeRef<'_>) {
    let all_prose = page.of(root).prose;
    for index in 0..page.elements.len() {
        let measures = page.of_mut(page.elements[index]);
        let is_a_wrapper = match measures.boilerplate {
            Boilerplate::Certain => {
                measures.has_landmark && measures.prose * 4 > all_prose || measures.prose == all_prose
            }
            _ => measures.prose * 2 > all_prose || measures.has_landmark && measures.prose * 8 > all_prose,
        };
        if is_a_wrapper && measures.prose > 0 {
            measures.boilerplate = Boilerplate::No;
        }
    }
}

/// What each element would be worth as the content, by its index in the tree.
struct Values {
    /// It is boilerplate, or inside some.
    is_boilerplate: Vec<bool>,
    /// Its prose outside boilerplate.
    prose: Vec<i64>,
    /// That prose, less a share of its links and its boilerplate.
    net: Vec<i64>,
}

impl Values {
    fn of(page: &Page<'_>, root: NodeRef<'_>) -> Self {
        let size = root.tree.len();
        let mut values = Self { is_boilerplate: vec![false; size], prose: vec![0; size], net: vec![0; size] };
        let parent_of = |element: &NodeRef<'_>| element.parent().unwrap_or(root).id.index();
        for element in &page.elements {
            values.is_boilerplate[element.id.index()] =
                values.is_boilerplate[parent_of(element)] || page.of(*element).boilerplate != Boilerplate::No;
        }
        for element in page.elements.iter().rev() {
            let index = element.id.index();
            let measures = page.of(*element);
            let prose = if values.is_boilerplate[index] { 0 } else { measures.own_prose(element.name().unwrap_or("")) };
            values.prose[index] += prose;
            values.net[index] += if prose > 0 { prose } else { -measures.own_text / 4 };
            values.prose[parent_of(element)] += values.prose[index];
            values.net[parent_of(element)] += values.net[index];
        }
        values
    }

    /// Goes down from an element for as long as one child has nearly all of its prose, and up from a lone paragraph.
    fn narrow<'a>(&self, page: &Page<'a>, mut element: NodeRef<'a>) -> NodeRef<'a> {
        let prose = |node: NodeRef<'_>| self.prose[node.id.index()];
        let is_a_wrapper = |node: NodeRef<'_>| {
            !matches!(
                node.name(),
                Some("p" | "pre" | "ul" | "ol" | "dl" | "li" | "blockquote" | "table" | "tbody" | "tr" | "td")
            )
        };
        // A manual's short sections and its lists of links belong to it too.
        let around = || std::iter::once(element).chain(element.ancestors());
        if let Some(manual) = around().find(|it| is_marked(*it)).filter(|it| page.of(*it).has_code) {
            return manual;
        }
        while !is_a_wrapper(element) && !element.has_name("td") {
            let Some(parent) = element.parent() else { break };
            element = parent;
        }
        loop {
            let has_own_paragraphs = element.children().any(|child| !is_a_wrapper(child) && prose(child) > 0);
            let child = element.children().find(|child| prose(*child) * 100 > prose(element) * 85);
            match child.filter(|child| is_a_wrapper(*child) && !has_own_paragraphs) {
                Some(child) => element = child,
                None => return element,
            }
        }
    }
}

fn is_marked(element: NodeRef<'_>) -> bool {
    element.has_name("main") || element.has_name("article") || element.attr("role") == Some("main")
}

/// Whether an element is a few words inside running text, as a date or a name may be, whatever its class.
fn is_in_a_sentence(page: &Page<'_>, element: NodeRef<'_>) -> bool {
    let has_words = |node: NodeRef<'_>| node.own_text().is_some_and(|text| text.contains(char::is_alphanumeric));
    !element.name().is_some_and(dom::is_block)
        && page.of(element).text <= MAX_PHRASE
        && [element.prev_sibling(), element.next_sibling()].into_iter().flatten().any(has_words)
}

fn is_an_ad_label(element: NodeRef<'_>, letters: i64) -> bool {
    let labels = ["advert", "advertisement", "sponsored", "anzeige", "publicité", "publicidad", "реклама"];
    (6..=15).contains(&letters) && labels.contains(&&*dom::start_of_text(&element, 20, 20).to_lowercase())
}

/// The elements inside the content that are no part of it.
fn left_out(page: &Page<'_>, content: NodeRef<'_>) -> HashSet<NodeId> {
    let is_a_manual = page.of(content).has_code;
    let mut left_out = HashSet::default();
    let mut blocks = Vec::new();
    let mut pending: Vec<_> = content.children_reversed().collect();
    while let Some(node) = pending.pop() {
        let Some(name) = node.name() else { continue };
        let measures = page.of(node);
        let stands_alone = dom::is_block(name) || name == "a" && page.of(content).own_prose("div") == 0;
        let is_links = stands_alone && measures.prose == 0 && measures.link_text * 10 > measures.text * 7;
        let opens_a_section =
            is_heading(name) && node.next_element_sibling().is_some_and(|next| page.of(next).prose > 0);
        let is_unwanted = match measures.boilerplate {
            _ if is_an_ad_label(node, measures.text) => true,
            _ if is_in_a_sentence(page, node) => false,
            Boilerplate::No | Boilerplate::Excerpt => is_links && !opens_a_section && !is_a_manual && name != "table",
            Boilerplate::Caption => !is_a_manual,
            Boilerplate::Likely => !measures.has_code,
            Boilerplate::Certain => true,
        };
        if is_unwanted {
            left_out.insert(node.id);
        } else if measures.own_text > 0 || matches!(name, "table" | "ul" | "ol" | "pre") {
            blocks.push(node);
            let inner = node
                .descendants()
                .filter(|it| !matches!(page.of(*it).boilerplate, Boilerplate::No | Boilerplate::Excerpt));
            left_out.extend(inner.filter(|it| !is_in_a_sentence(page, *it)).map(|it| it.id));
        } else {
            pending.extend(node.children_reversed());
        }
    }
    if !is_a_manual {
        let is_a_scrap = |block: &&NodeRef<'_>| {
            let is_text = matches!(block.name(), Some("p" | "table" | "ul" | "ol" | "blockquote" | "dt" | "dd"));
            page.of(**block).prose == 0 && !is_text
        };
        let is_a_subheading = |block: &NodeRef<'_>| block.name().is_some_and(|name| is_heading(name) && name != "h1");
        let leading = blocks.iter().take_while(is_a_scrap).filter(|block| !is_a_subheading(block));
        left_out.extend(leading.chain(blocks.iter().rev().take_while(is_a_scrap)).map(|block| block.id));
    }
    left_out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::markdown::{Style, Writer};

    /// The content's text. `P` in the page stands for a paragraph's worth of words, and does so again in the result.
    fn content(html: &str) -> Option<String> {
        let words = "Some words that run on for long enough to be taken for a sentence of real prose.";
        let html = html.replace('P', words);
        let page = dom::parse(&html).unwrap();
        let content = MainContent::find(page.root())?;
        let writer = Writer { style: Style::Plain, resolve: &|_| None, is_left_out: &|it| content.leaves_out(it) };
        Some(writer.write(content.element).replace(words, "P").replace("\n\n", " "))
    }

    #[test]
    fn the_content_is_the_prose_without_what_surrounds_it() {
        let menu = "<div><a href=/>Home</a><a href=/news>News</a></div>";
        for (html, expected) in [
            (format!("{menu}<div><p>1 P<p>2 P</div><footer><p>3 P</footer>"), "1 P 2 P"),
            (
                "<div><p>1 P<div class=share-bar>Share</div><p><a href=/b>Other</a><h2>H</h2><p>2 P</div>".into(),
                "1 P H 2 P",
            ),
            ("<article><p>1 P<p>2 P</article><div id=comments><p>P<p>P<p>P<p>P</div>".into(), "1 P 2 P"),
            (format!("<div class=sidebar-left><div><p>1 P<p>2 P</div>{menu}</div>"), "1 P 2 P"),
            (
                "<main><p>Run:<pre><i class=comment># a</i></pre><ul><li><a href=b>b</a></ul></main>".into(),
                "Run: # a b",
            ),
            (
                "<main><p>1 P<section id=cookies><h2>Cookies</h2><p>2 P</section><p>3 P</main>".into(),
                "1 P Cookies 2 P 3 P",
            ),
            ("<div><p>On <i class=date>5 May</i>, P<h2><a href=/b>B</a></h2><p>P</div>".into(), "On 5 May, P B P"),
            ("<div><h2><button>Q</button></h2><p>P<p role=tabpanel hidden>2 P</div>".into(), "Q P 2 P"),
        ] {
            assert_eq!(content(&html).as_deref(), Some(expected), "{html}");
        }
    }

    #[test]
    fn a_listing_and_a_form_have_none() {
        assert_eq!(content(&"<div><h2><a href=/a>A</a></h2><p>P</div>".repeat(5)), None);
        assert_eq!(content("<h1>Sign in</h1><form><input><button>Go</button></form>"), None);
    }
}
