//! Fixes as a shell script for this machine, or as a plan for nodes.

use std::collections::BTreeMap;

use railcheck_model::hostlist;
use railcheck_rules::Fix;

use crate::fold;
use crate::page::{BOLD, DIM, Layout, PLAIN, Page, printable};

/// Only what `--apply` would do stands as a command; the rest is behind a comment mark.
pub fn fix_script(fixes: &[Fix]) -> String {
    let mut script = "#!/bin/sh\n".to_owned();
    script += if fixes.is_empty() {
        "# Nothing to fix.\n"
    } else {
        "# `railcheck fix --apply` runs the commands that are not commented out, and can undo them.\n"
    };
    for fix in fixes {
        script += &format!("\n# {}: {}\n# Risk: {}.\n", fix.rule, printable(&fix.what), fix.risk);
        let mark = if fix.edits.is_empty() { "# " } else { "" };
        script.extend(fix.commands.iter().map(|command| format!("{mark}{}\n", printable(command))));
    }
    script
}

/// Each fix once, with the nodes that need it.
pub fn fold_fixes(by_node: &BTreeMap<String, Vec<Fix>>) -> Vec<(String, &Fix)> {
    let all: Vec<(&String, &Fix)> =
        by_node.iter().flat_map(|(node, fixes)| fixes.iter().map(move |fix| (node, fix))).collect();
    let groups = fold::group(&all, |(_, fix)| (&fix.rule, &fix.what, &fix.commands));
    groups.into_iter().map(|same| (hostlist::fold(same.iter().map(|(node, _)| *node)), same[0].1)).collect()
}

/// No script, since its commands are for other machines.
pub fn fix_plan(fixes: &[(String, &Fix)], layout: Layout) -> String {
    const MOST_COMMANDS: usize = 4;
    let mut page = Page::new(layout);
    for (nodes, fix) in fixes {
        page.line(BOLD, &format!("{nodes}: {}{}", fix.rule, if fix.edits.is_empty() { " (by hand)" } else { "" }));
        page.row(&[(DIM, "  what  ")], PLAIN, &fix.what);
        page.row(&[(DIM, "  risk  ")], PLAIN, fix.risk);
        let shown = if layout.verbose { usize::MAX } else { MOST_COMMANDS };
        fix.commands
            .iter()
            .take(shown)
            .for_each(|command| page.row(&[(DIM, "  run   ")], PLAIN, &format!("`{command}`")));
        if fix.commands.len() > shown {
            page.row(
                &[(DIM, "        ")],
                DIM,
                &format!("and {} more; --verbose shows all", fix.commands.len() - shown),
            );
        }
        page.blank();
    }
    let automatic = fixes.iter().filter(|(_, fix)| !fix.edits.is_empty()).count();
    match fixes.len() {
        0 => page.line(PLAIN, "Nothing to fix."),
        all => page.line(PLAIN, &format!("--apply makes {automatic} of these {all}, and --undo takes them back.")),
    }
    page.finish()
}
