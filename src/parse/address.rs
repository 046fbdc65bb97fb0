//! Where an element points, and whether some text is one URL.

use std::sync::LazyLock;

use regex::Regex;

use super::requisites::srcset_candidates;
use super::tree::NodeRef;

/// Where lazy loaders keep the URL that is to replace `src`.
const LAZY_SOURCES: [&str; 9] = [
    "data-src",
    "data-lazy-src",
    "data-original",
    "data-original-src",
    "data-lazy",
    "data-lazyload",
    "data-echo",
    "data-cfsrc",
    "lazy-src",
];
const LAZY_SOURCE_SETS: [&str; 2] = ["data-srcset", "data-lazy-srcset"];
/// Words in the name of a data attribute that holds some other picture than the one that is shown.
const OTHER_PICTURES: [&str; 8] = ["hover", "rollover", "fallback", "error", "zoom", "alt", "placeholder", "srcset"];
/// The names that sites give to the file that is shown until the picture has loaded. A photograph may have such a
/// word in its name, as `wheel-loader.png` has, so only a GIF or an SVG is known by one word among others.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?ix) ^(data|about): | place-?holder[^/]*$
          | (lazy|preload|spacer|1x1|[/_-](blank|1px|loading|loader|spinner)\b)[^/]*\.(gif|svg)(\?|$)
          | (^|/) ((ajax|img|image)[_-]?)?
            (lazy(load)?|preload(er)?|spacer|1x1|1?px|blank|loading|loader|spinner|pixel|transparent|trans|empty|clear|gr[ae]y)
            ([_.-]?(load|img|image|trans|\d+x\d+|\d+))* \.(gif|png|svg|webp)(\?|$)",
    )
    .unwrap()
});
static IMAGE_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^\S+\.(jpe?g|png|webp|avif|gif|svg)(\?\S*)?$").unwrap());

/// What an element links to or shows: its own URL, or else that of the first link or picture inside it.
pub fn of_element(element: &NodeRef<'_>) -> Option<String> {
    if let Some(own) = attribute(element, "href").or_else(|| source(element)) {
        return Some(own);
    }
    if let Some(link) = element.descendants().find(|inner| inner.has_name("a")) {
        return attribute(&link, "href");
    }
    if !["picture", "figure", "video", "audio"].iter().any(|name| element.has_name(name)) {
        return None;
    }
    let inner = |name| element.descendants().find(|inner| inner.has_name(name));
    source(&inner("img").or_else(|| inner("source"))?)
}

/// Returns the URL that an element shows once a lazy loader has run. If it has a lazy loader's attribute, any `src` is
/// a placeholder.
pub fn source(element: &NodeRef<'_>) -> Option<String> {
    let src = attribute(element, "src");
    if !["img", "source", "iframe", "video", "audio"].iter().any(|name| element.has_name(name)) {
        return src;
    }
    let is_url = |url: &String| !url.starts_with("data:") && check_attribute("", url).is_ok();
    let lazy = || LAZY_SOURCES.iter().filter_map(|name| attribute(element, name));
    let real = lazy()
        .find(is_url)
        .or_else(|| only_picture_in_data(element, "lazy"))
        .or_else(|| largest_in(element, &LAZY_SOURCE_SETS).filter(is_url))
        .or_else(|| src.clone().filter(|src| !is_placeholder(src)))
        .or_else(|| largest_in(element, &["srcset"]).filter(is_url))
        .or_else(|| from_surroundings(element).filter(is_url));
    // A pattern such as `a_{width}.jpg` is better refused than passed over for the placeholder.
    real.or_else(|| lazy().find(|url| url.contains('{'))).or(src)
}

/// The largest candidate in the first of these attributes that the element has, each of which is a `srcset`.
fn largest_in(element: &NodeRef<'_>, names: &[&str]) -> Option<String> {
    let set = names.iter().find_map(|name| attribute(element, name))?;
    let size = |descriptor: &str| descriptor.trim().trim_end_matches(['w', 'x']).parse().unwrap_or(1.0);
    let largest = srcset_candidates(&set).max_by(|a, b| f64::total_cmp(&size(a.1), &size(b.1)));
    largest.map(|(url, _)| url.into())
}

/// The picture in the only data attribute that has one, among those with `word` in their name.
fn only_picture_in_data(image: &NodeRef<'_>, word: &str) -> Option<String> {
    let attributes = image.attrs();
    let mut files = attributes.iter().filter(|found| {
        let name = &*found.name;
        let is_other = OTHER_PICTURES.iter().any(|other| name.contains(other));
        name.starts_with("data-") && name.contains(word) && !is_other && IMAGE_FILE.is_match(&found.value)
    });
    let only = files.next()?;
    if files.next().is_some() {
        return None;
    }
    Some(only.value.to_string())
}

/// The picture of an `img`, from its `picture`, its twin in `noscript`, or the only data attribute that has one.
fn from_surroundings(image: &NodeRef<'_>) -> Option<String> {
    if let Some(picture) = image.parent()
        && picture.has_name("picture")
        && let Some(source) = picture.first_element_child()
        && let Some(url) = largest_in(&source, &LAZY_SOURCE_SETS).or_else(|| largest_in(&source, &["srcset"]))
    {
        return Some(url);
    }
    if let Some(noscript) = image.next_element_sibling()
        && noscript.has_name("noscript")
        && let Some(fallback) = noscript.first_element_child()
        && let Some(url) = attribute(&fallback, "src")
    {
        return Some(url);
    }
    only_picture_in_data(image, "")
}

fn attribute(element: &NodeRef<'_>, name: &str) -> Option<String> {
    Some(element.attr(name)?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_placeholder(url: &str) -> bool {
    PLACEHOLDER.is_match(url)
}

/// Checks that the value of the attribute `name` is one URL. The error says what it is instead.
pub fn check_attribute(name: &str, value: &str) -> Result<(), &'static str> {
    if name == "style" || name.starts_with("on") {
        return Err("it is code, not a URL; take the URL out of it with `regex`");
    }
    let is_standard = ["href", "src", "action", "poster", "cite", "xlink:href"].contains(&name);
    check_one_url(value, is_standard)?;
    let is_named_as_url = ["href", "src", "srcset", "url", "uri", "link", "path"].iter().any(|end| name.ends_with(end));
    let has_url_shape = value.contains(['/', '?']) || value.starts_with('#') || has_extension(value);
    if is_standard || is_named_as_url || has_url_shape { Ok(()) } else { Err("it is a word or a number, not a URL") }
}

/// Checks that some text is one URL, since nearly anything would resolve as a relative one. If it `is_link`, a
/// browser would follow it as it stands.
pub fn check_one_url(text: &str, is_link: bool) -> Result<(), &'static str> {
    let path = text.split(['?', '#']).next().unwrap_or(text);
    let is_template_variable =
        |rest: &str| rest.split_once('}').is_some_and(|(name, _)| name.bytes().all(|b| b.is_ascii_lowercase()));
    if path.split('{').skip(1).any(is_template_variable)
        || path.contains("{{")
        || path.contains("${")
        || path.contains("<%")
        || !is_link && path.contains(['{', '}'])
    {
        return Err("it is a template or JSON, not a URL");
    }
    if is_link {
        return Ok(());
    }
    let starts_url = |part: &str| ["http://", "https://", "/"].iter().any(|start| part.starts_with(start));
    let parts = || path.split([',', '|', ';', ' ']);
    // A query may have commas and other URLs in it, but hardly one after a space.
    if parts()
        .zip(parts().skip(1))
        .any(|(before, part)| starts_url(part) || has_extension(before) && has_extension(part))
        || text.split_whitespace().skip(1).any(|word| starts_url(word) || is_size_descriptor(word))
    {
        return Err("it is not one URL; take one with `regex`, or for a picture select the `img` itself");
    }
    // A file's name may have spaces, and a query may too.
    let has_words = path.contains(char::is_whitespace) && !has_extension(path);
    let first_segment = path.split('/').next().unwrap_or(path);
    let is_code = path.contains(['"', '<', '>']) || first_segment.contains(['[', '\'', '=']) || path.contains("url(");
    if has_words || is_code { Err("it is not one URL; take the URL out of it with `regex`") } else { Ok(()) }
}

/// Whether a word is a size in a `srcset`, such as `2x` or `640w,`.
fn is_size_descriptor(word: &str) -> bool {
    let descriptor = word.split(',').next().unwrap_or(word);
    descriptor.strip_suffix(['w', 'x']).is_some_and(|size| size.parse::<f64>().is_ok())
}

/// Whether it ends as the name of a file does.
fn has_extension(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, extension)| {
        (2..=5).contains(&extension.len())
            && extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::dom;

    #[test]
    fn a_picture_is_found_behind_its_placeholder() {
        let cases = [
            "<img id=x src=/a.jpg>",
            "<img id=x src=/small.jpg data-src=/a.jpg>",
            "<img id=x data-original=/a.jpg>",
            "<img id=x src='data:image/gif;base64,R0' data-lazy-src=/a.jpg>",
            "<img id=x src=/i/1x1.trans.gif data-srcset='/s.jpg 90w, /a.jpg 800w, /m.jpg 400w'>",
            "<img id=x src=/blank.gif data-src='/a_{width}.jpg' srcset='/s.jpg, /a.jpg 2x'>",
            "<img id=x src=/img/placeholder.svg data-picture=/a.jpg>",
            "<img id=x src=/loading.gif><noscript><img src=/a.jpg></noscript>",
            "<picture id=x><source srcset=/a.jpg><img src=data:,></picture>",
            "<iframe id=x src=about:blank data-src=/a.jpg></iframe>",
            "<img id=x src=/a.jpg srcset='/big.jpg 2x' data-zoom-src=/zoom.jpg data-lazy=true>",
            "<a id=x href=/a.jpg data-src=/b.jpg><img src=/c.jpg></a>",
        ];
        for html in cases {
            let page = dom::parse(html).unwrap();
            assert_eq!(
                of_element(&page.root().descendants().find(|node| node.attr("id") == Some("x")).unwrap()).as_deref(),
                Some("/a.jpg"),
                "{html}"
            );
        }
    }

    #[test]
    fn src_is_replaced_only_if_it_is_a_placeholder() {
        let cases = [
            ("<img src=/default-thumb.png data-src=/a.jpg>", "/a.jpg"),
            ("<img src=/thumb-20px.jpg data-srcset='/s.jpg 400w, /a.jpg 800w'>", "/a.jpg"),
            ("<img src=/x.png data-flickity-lazyload=/a.jpg>", "/a.jpg"),
            ("<img src=/img/lazy.png data-url=/a.jpg>", "/a.jpg"),
            ("<img src=/spacer.gif data-src=/a.jpg>", "/a.jpg"),
            ("<img src=/placeholder.png>", "/placeholder.png"),
            ("<img src=/lazy-susan.png data-large=/a.jpg>", "/lazy-susan.png"),
            ("<img src=/wheel-loader.png srcset='/a.jpg 2x'>", "/wheel-loader.png"),
            ("<img src=/loader.png data-hover=/a.jpg>", "/loader.png"),
            ("<img src=/spinner.png data-fallback=/a.jpg>", "/spinner.png"),
        ];
        for (html, expected) in cases {
            let page = dom::parse(html).unwrap();
            assert_eq!(source(&page.named("img")[0]).as_deref(), Some(expected), "{html}");
        }
    }

    #[test]
    fn an_attribute_is_a_url_only_if_it_is_one() {
        let urls = [
            ("href", "my page"),
            ("href", "7"),
            ("href", "/doc/{3F2504E0-4F89}"),
            ("data-url", "lamp"),
            ("data-file", "/files/price list.pdf"),
            ("data-image", "lamp.jpg"),
            ("content", "https://cdn.example/w_300,h_200/a.jpg?u=a,https://b&f={\"a\":1}"),
            ("data-to", "/wiki/Rust_(film)?q=two words"),
            ("srcset", "/a.jpg"),
        ];
        for (name, value) in urls {
            assert_eq!(check_attribute(name, value), Ok(()), "{name}={value}");
        }
        let others = [
            ("srcset", "/a.jpg 1x, /b.jpg 2x"),
            ("srcset", "a.jpg?w=1 100w, b.jpg?w=2 200w"),
            ("srcset", "a.jpg?w=1 100w,b.jpg?w=2 200w"),
            ("data-images", "a.jpg,b.jpg"),
            ("data-images", "https://a.example/1|https://a.example/2"),
            ("data-images", "https://a.example/1?v=1 https://a.example/2?v=1"),
            ("data-images", "[\"/a.jpg\"]"),
            ("style", "background:url(/a.jpg)"),
            ("data-bg", "url(/a.jpg)"),
            ("onclick", "location='/a'"),
            ("data-click", "go('/a')"),
            ("alt", "A red lamp"),
            ("data-id", "123"),
            ("data-price", "19.99"),
            ("href", "/p/{{ id }}"),
            ("data-src", "/a_{width}.jpg"),
        ];
        for (name, value) in others {
            assert!(check_attribute(name, value).is_err(), "{name}={value}");
        }
    }
}
