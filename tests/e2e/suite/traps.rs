//! What the store keeps of a trap.

use testkit::{Reply, Site};

use super::new_sandbox;

#[test]
fn what_was_taken_for_a_trap_can_be_followed_afterwards() {
    let site =
        Site::new(|hit| Reply::page("Same", hit.number().filter(|&number| number < 150).map(|number| number + 1)));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} -q", site.url("/1"))).exits(0).says("as trap");
    sandbox.run("holdfast export").says("looked like a trap");
    assert_eq!(sandbox.job()["skipped_by_reason"]["trap"], 1);
    sandbox.crawl(format!("{} --follow-traps", site.url("/1"))).exits(0);
    assert_eq!((sandbox.records().len(), site.paths().len()), (150, 150));
}
