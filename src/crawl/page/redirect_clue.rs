//! Classifying a redirect by its two URLs: has the page moved, or has the site sent another in its place?

use std::collections::BTreeSet;

use crate::model::clue::{Layout, RedirectEvidence, RedirectTarget};
use crate::model::url::CanonicalUrl;

/// Path segments under which sites keep their listings.
const LISTING_SECTIONS: &str = "c cat category categories kategorie categorie categoria collection collections \
                                product-category tag tags search suche catalogsearch";

/// A redirect that has ended in a page.
pub struct FollowedRedirect<'a> {
    pub from: &'a CanonicalUrl,
    pub to: &'a CanonicalUrl,
    pub is_temporary: bool,
    /// The page's heading, or else its title.
    pub heading: &'a str,
}

/// The last segment of a path that says anything, without its extension.
pub fn slug(url: &CanonicalUrl) -> &str {
    let stems = url.path().rsplit('/').map(|segment| segment.rsplit_once('.').map_or(segment, |(stem, _)| stem));
    stems.into_iter().find(|stem| !["", "index", "default"].contains(stem)).unwrap_or("")
}

/// The words and numbers that name a page: those of its slug and of its query's values.
pub fn words(url: &CanonicalUrl) -> BTreeSet<String> {
    let values = url.as_url().query_pairs().map(|(_, value)| value.into_owned());
    words_in(&values.fold(slug(url).to_owned(), |name, value| format!("{name} {value}")))
}

fn words_in(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn has_digit(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}

fn directory(url: &CanonicalUrl) -> &str {
    url.path().trim_end_matches('/').rsplit_once('/').map_or("", |(directory, _)| directory)
}

impl FollowedRedirect<'_> {
    /// The clue to judge when the job ends. `None` if the page has kept its name, and has only moved.
    pub fn clue(&self, rule: &str, layout: Layout) -> Option<RedirectTarget> {
        let before = words(self.from);
        let after = words(self.to);
        let enters_a_section = self.enters_a_listing_section();
        if before.is_empty() || before == after && !enters_a_section {
            return None;
        }
        let shares_a_number = before.intersection(&after).any(|word| has_digit(word));
        let have_numbers = [&before, &after].iter().all(|words| words.iter().any(|word| has_digit(word)));
        let has_another_number = have_numbers && !shares_a_number;
        let is_sibling = directory(self.from) == directory(self.to);
        let is_above = self.from.path().starts_with(&format!("{}/", self.to.path().trim_end_matches('/')));
        let is_an_id = before.iter().all(|word| has_digit(word));

        let is_shortened = is_sibling && !after.is_empty() && after.is_subset(&before);
        let has_same_name = shares_a_number || before.is_subset(&after) || is_shortened || self.is_named_in_heading();
        let is_edited = is_sibling && !before.is_disjoint(&after) && !has_another_number;
        let is_related = (has_same_name || is_edited) && !is_above && !enters_a_section;
        let relation = if enters_a_section {
            // Under its own name it may be a category that has moved, which its layout will tell.
            if before == after { RedirectEvidence::Unknown } else { RedirectEvidence::Category }
        } else if is_related {
            if has_same_name { RedirectEvidence::SameName } else { RedirectEvidence::Unknown }
        } else if !self.is_temporary && is_an_id && !has_another_number {
            RedirectEvidence::Alias
        } else if self.is_temporary && is_sibling && (has_another_number || !is_an_id) {
            RedirectEvidence::Substitute
        } else {
            RedirectEvidence::Unknown
        };
        let asked = before.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        Some(RedirectTarget { rule: rule.into(), url: self.to.to_string(), asked, is_related, relation, layout })
    }

    /// Whether the page's heading has every word of the name that was asked for. A number alone may be there by chance.
    pub fn is_named_in_heading(&self) -> bool {
        let asked = words(self.from);
        asked.iter().any(|word| !has_digit(word)) && asked.is_subset(&words_in(self.heading))
    }

    /// Whether it leads to a path such as `/category/lamps` or `/search`, from outside that section.
    fn enters_a_listing_section(&self) -> bool {
        let is_section = |segment: &&str| LISTING_SECTIONS.split_whitespace().any(|name| name == *segment);
        let segments = self.to.path().rsplit('/').filter(|segment| !segment.is_empty());
        // The last segment may be a product's own name, unless a query follows it.
        let mut sections = segments.take(2).skip(usize::from(self.to.query().is_empty())).filter(is_section);
        sections.next().is_some() && !self.from.path().split('/').any(|segment| is_section(&segment))
    }
}

#[test]
fn a_redirect_is_known_by_its_two_names_and_its_status() {
    use RedirectEvidence::*;
    let url = |path: &str| crate::model::url::url(&format!("http://a.example{path}"));
    for (from, to, is_temporary, expected) in [
        ("/p/lamp", "/en/products/lamp/", true, None),
        ("/item.php?id=7", "/item-7-lamp", true, Some((true, SameName))),
        ("/p/old-lamp", "/shop/old-lamp-2024", true, Some((true, SameName))),
        ("/p/brass-kettle", "/p/404", true, Some((true, SameName))),
        ("/p/red-lamp", "/p/crimson-lamp", true, Some((true, Unknown))),
        ("/p/1001", "/p/kettle", false, Some((false, Alias))),
        ("/p/1001", "/p/kettle", true, Some((false, Unknown))),
        ("/p/lamp-1", "/p/lamp-9", false, Some((false, Unknown))),
        ("/p/3", "/p/4", true, Some((false, Substitute))),
        ("/p/old-kettle", "/p/red-lamp", true, Some((false, Substitute))),
        ("/p/teapot", "/de/p/teekanne", true, Some((false, Unknown))),
        ("/lamps/red-lamps", "/lamps", true, Some((false, Unknown))),
        ("/product/red-shoes", "/category/shoes", false, Some((false, Category))),
        ("/p/old-lamp", "/search?q=old-lamp", true, Some((false, Category))),
        ("/lamps", "/category/lamps", false, Some((false, Unknown))),
        ("/c/lamps", "/c/lamps-2", false, Some((true, SameName))),
        ("/p/7", "/collections/lamps/products/lamp-7", false, Some((true, SameName))),
    ] {
        let redirect = FollowedRedirect { from: &url(from), to: &url(to), is_temporary, heading: "Brass kettle" };
        let landing = redirect.clue("", Layout { paths: 0, is_list: false, depth: None });
        assert_eq!(landing.map(|landing| (landing.is_related, landing.relation)), expected, "{from} {to}");
    }
}
