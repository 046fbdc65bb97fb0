//! Error pages that answer 200, known by their path or their title.

use std::sync::LazyLock;

use regex::Regex;

use super::redirect_clue::{FollowedRedirect, slug, words};
use crate::model::failure::Reason;
use crate::model::url::CanonicalUrl;

/// What sites call their error pages, in lower case and with only letters and digits.
const ERROR_NAMES: &str = "404 410 error errors error404 404error errorpage page404 404page notfound 404notfound \
    pagenotfound 404pagenotfound error404notfound error404pagenotfound productnotfound itemnotfound filenotfound \
    oopspagenotfound thispagecouldnotbefound thispagedoesnotexist pagedoesnotexist pageunavailable noroute \
    seitenichtgefunden nichtgefunden pageintrouvable pagenontrouvée páginanoencontrada páginanãoencontrada \
    paginanontrovata paginanietgevonden nieznalezionostrony страницаненайдена ページが見つかりません 页面不存在 页面未找到";
/// Names that are as likely to be an article's, or a product's number.
const AMBIGUOUS_NAMES: [&str; 4] = ["404", "410", "error", "errors"];

fn plain(text: &str) -> String {
    text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

fn is_error_name(plain: &str) -> bool {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| ERROR_NAMES.split_whitespace().collect());
    NAMES.contains(&plain)
}

/// A pattern for a whole title, in the form that [`phrase`] gives it, which may start with an apology or a status.
fn whole_phrase(pattern: &str) -> Regex {
    let opening = r"(?:oops|whoops|uh\ oh|(?:were\ |we\ are\ )?sorry(?:\ but)?|error|http|[45][0-9]{2})\ ";
    Regex::new(&format!(r"(?x) ^ (?:{opening})* (?:{pattern}) $")).unwrap()
}

static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    whole_phrase(
        r"(?: (?:this|that|the)\ )? (?:requested\ )? (?:page|product|item|listing|article|post|job|ad|offer|content) \s
          (?: (?:you|youre)\ (?:requested|(?:are\ |were\ )?looking\ for)\ )?
          (?: (?:was\ )?not\ found | (?:cant|cannot|couldnt|could\ not)\ be\ found | (?:doesnt|does\ not)\ exist
            | no\ longer\ exists | (?:is\ )?no\ longer\ available | has\ expired | (?:has\ been|was)\ (?:removed|deleted) )
        | we\ (?:cant|cannot|couldnt|could\ not)\ find\ (?:this|that|the)\ (?:page|product|item)
          (?:\ (?:you|youre)\ (?:requested|(?:are\ |were\ )?looking\ for))?
        | (?:whoops\ )?our\ bad",
    )
});
static FAILING: LazyLock<Regex> = LazyLock::new(|| {
    whole_phrase(
        r"something\ went\ wrong | an\ (?:unexpected\ )?error\ (?:has\ )?occurred | (?:internal\ )?server\ error
        | service\ (?:temporarily\ )?unavailable | bad\ gateway | gateway\ time\ ?out | too\ many\ requests
        | error\ establishing\ a\ database\ connection | access\ denied | 403\ forbidden | 401\ unauthorized
        | (?:(?:this\ |the\ )?(?:web)?site\ (?:is\ )?)? (?:currently\ |temporarily\ )? (?:under|down\ for)\ maintenance
        | (?:well|we\ will)\ be\ (?:right\ back|back\ soon|back\ shortly)
        | ein\ fehler\ ist\ aufgetreten | zugriff\ verweigert | wartungsarbeiten | une\ erreur\ est\ survenue
        | accès\ refusé | site\ en\ maintenance | algo\ salió\ mal | acceso\ denegado",
    )
});

/// Normalises text to lower case, with single spaces between its words and no punctuation.
fn phrase(text: &str) -> String {
    let text = text.to_lowercase().replace(['\'', '’'], "");
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Whether a redirect has led to a path that is named as an error page.
pub fn is_error_path(redirect: &FollowedRedirect<'_>) -> bool {
    let name = plain(slug(redirect.to));
    // `/products/404` is a product, if it was asked for by that number or by the name in its heading.
    let is_asked_for = words(redirect.from).contains(&name)
        || name == plain(slug(redirect.from))
        || AMBIGUOUS_NAMES.contains(&name.as_str()) && redirect.is_named_in_heading();
    is_error_name(&name) && !is_asked_for
}

/// Why a page with this title fails, if the title only reports an error, apart from the names of the site.
///
/// A page whose URL says the same is about that error.
pub fn reason_for_title(title: &str, url: &CanonicalUrl, was_redirected: bool) -> Option<Reason> {
    let sections: Vec<_> = title.split(['|', '–', '—', '·']).flat_map(|section| section.split(" - ")).collect();
    let parts: Vec<_> = sections.iter().flat_map(|section| section.split(':')).map(plain).collect();
    let is_error = |part: &str| is_error_name(part) && (was_redirected || !AMBIGUOUS_NAMES.contains(&part));
    let has_one_other_part = parts.iter().filter(|part| !is_error_name(part)).count() <= 1;
    // Any number of names may follow the error, after a bare status if there is one.
    let first = sections.iter().find(|section| !AMBIGUOUS_NAMES.contains(&plain(section).as_str()));
    let first = first.copied().unwrap_or("");

    let (error, reason) = if let Some(part) = parts.iter().find(|part| has_one_other_part && is_error(part)) {
        (part.clone(), Reason::NotFound)
    } else if MISSING.is_match(&phrase(first)) || is_error(&plain(first)) && plain(first) != "notfound" {
        (plain(first), Reason::NotFound)
    } else if FAILING.is_match(&phrase(first)) {
        // The error may be temporary, so it is not `NotFound`, for which a sitemap's entry is skipped.
        (plain(first), Reason::CheckFailed)
    } else {
        return None;
    };
    let name = plain(slug(url));
    let has_its_status =
        words(url).iter().any(|word| word.len() == 3 && word.starts_with(['4', '5']) && title.contains(word));
    let is_its_topic = name.contains(&error) || has_its_status || name.contains("404") && title.contains("404");
    if is_its_topic { None } else { Some(reason) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(path: &str) -> CanonicalUrl {
        crate::model::url::url(&format!("http://a.example{path}"))
    }

    #[test]
    fn an_error_page_is_known_by_its_path() {
        let is_error = |from, to, heading| {
            is_error_path(&FollowedRedirect { from: &url(from), to: &url(to), is_temporary: true, heading })
        };
        for path in ["/404.html", "/errors/404", "/p/404", "/en/page-not-found/", "/Error.aspx?from=x"] {
            assert!(is_error("/p/lamp", path, "Oops"), "{path}");
        }
        assert!(!is_error("/item?id=404", "/items/404", ""));
        assert!(!is_error("/p/1", "/p/peugeot-404", ""));
        assert!(!is_error("/p/kettle", "/p/404", "Kettle"));
    }

    #[test]
    fn an_error_page_is_known_by_a_title_that_says_nothing_else() {
        let missing = [
            "Page not found",
            "404 - Not Found | Acme",
            "Acme: Seite nicht gefunden",
            "Page not found | Acme | Online Shop",
            "Seite nicht gefunden – Acme – Lampen",
            "Sorry, this product is no longer available | Shop",
            "Oops! That page can’t be found.",
            "We couldn't find that page",
            "This listing has expired",
        ];
        let failing =
            ["Something went wrong | Shop", "Access denied", "503 Service Unavailable", "Site under maintenance"];
        let honest = [
            "Peugeot 404",
            "How to fix Page not found",
            "404 | Acme",
            "Not Found: A Novel | Acme",
            "Red lamp – Sold out",
            "Sold out",
            "Red lamp | This product is no longer available",
            "Access Denied: A Thriller",
            "Maintenance kit",
        ];
        for (titles, reason) in
            [(&missing[..], Some(Reason::NotFound)), (&failing, Some(Reason::CheckFailed)), (&honest, None)]
        {
            for title in titles {
                assert_eq!(reason_for_title(title, &url("/p/7"), false), reason, "{title}");
            }
        }
        for (title, path) in [
            ("404 Not Found - MDN", "/status/404"),
            ("503 Service Unavailable - MDN", "/status/503"),
            ("Something Went Wrong", "/albums/something-went-wrong"),
        ] {
            assert_eq!(reason_for_title(title, &url(path), false), None, "{title}");
        }
    }
}
