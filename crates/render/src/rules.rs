//! The rule catalogue, for the terminal and as the manual's page.

use railcheck_rules::{RULES, Rule};

use crate::page::{BOLD, DIM, Layout, PLAIN, Page};

fn by_id() -> Vec<&'static Rule> {
    let mut rules = RULES.to_vec();
    rules.sort_by_key(|rule| rule.id);
    rules
}

pub fn rule_list(layout: Layout) -> String {
    let mut page = Page::new(layout);
    let width = RULES.iter().map(|rule| rule.id.len()).max().unwrap_or(0) + 2;
    by_id().iter().for_each(|rule| page.row(&[(BOLD, &format!("{:width$}", rule.id))], PLAIN, rule.title));
    page.blank();
    page.line(DIM, "`railcheck rules ID` explains one.");
    page.finish()
}

pub fn rule(rule: &Rule, layout: Layout) -> String {
    let mut page = Page::new(layout);
    page.line(BOLD, &format!("{}: {}", rule.id, rule.title));
    page.blank();
    page.line(PLAIN, rule.explanation);
    for remedy in rule.remedies {
        page.blank();
        page.line(BOLD, if rule.remedies.len() == 1 { "Next step" } else { remedy.when });
        page.row(&[(PLAIN, "  ")], PLAIN, &remedy.generic());
    }
    page.blank();
    page.row(&[(DIM, "Source: ")], DIM, rule.source);
    page.finish()
}

/// docs/rules.md.
pub fn rule_manual() -> String {
    let mut text = "# Rules\n\n<!-- Written by `cargo xtask docs` from crates/rules/src/catalogue. -->\n\n".to_owned();
    text += "Every finding names one of these rules. `railcheck rules ID` prints the same text.\n";
    for rule in by_id() {
        text += &format!("\n## {}\n\n*{}*\n\n{}\n\n", rule.id, rule.title, rule.explanation);
        for remedy in rule.remedies {
            text += &format!(
                "- **{}:** {}\n",
                if rule.remedies.len() == 1 { "Next step" } else { remedy.when },
                remedy.generic()
            );
        }
        text += &format!("\nSource: {}\n", rule.source);
    }
    text
}
