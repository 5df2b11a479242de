//! Every link between the manual's pages leads somewhere.

use std::fs;
use std::path::Path;

use toktally_testkit::workspace_root;

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    text.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_has_its_file_and_its_heading() {
    let manual = workspace_root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = manual.chain([workspace_root().join("README.md")]).filter(|path| path.extension().unwrap() == "md");
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            checked += 1;
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 50 && broken.is_empty(), "{broken:#?}");
}
