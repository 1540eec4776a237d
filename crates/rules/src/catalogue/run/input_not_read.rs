use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "input-not-read",
    title: "some of the input was not understood",
    explanation: "A part of the input could hold a fault and was not judged: errors or warnings that no rule knows, a \
        table of figures or counters from an unknown tool, an odd reading, an output with no result, figures that can be read in \
        two ways, a binary or damaged file, or what is past a limit. Ordinary prose, signatures, command lines and \
        harmless boot messages do not count.",
    remedies: &[MESSAGES, FIGURES, READING, OUTPUT, AMBIGUOUS, FILE, PAST_LIMIT],
    source: "It has no threshold: one such line is enough. The limits on input are in the manual of `explain`.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const MESSAGES: Remedy = Remedy {
    when: "Errors or warnings",
    action: "Read these lines, and run `railcheck check` on the node that printed them. If they are harmless, remove \
        them and explain the rest again.",
};
const FIGURES: Remedy = Remedy {
    when: "Unknown figures",
    action: "Include the heading that the tool printed, or put results between nodes in a table of \
        `from,to,Gb/s`. If the figures do not matter, remove them and explain the rest again.",
};
const READING: Remedy = Remedy {
    when: "An odd reading",
    action: "Run `railcheck check` and `railcheck test gpu` on the node that printed it.",
};
const OUTPUT: Remedy = Remedy {
    when: "An output with no result",
    action: "Check whether the tool failed or hung. Run it again, and save all that it prints to a file.",
};
const AMBIGUOUS: Remedy = Remedy {
    when: "Ambiguous figures",
    action: "Save the table with a header such as `from,to,Gb/s`, a decimal point, and no separator between \
        thousands.",
};
const FILE: Remedy = Remedy {
    when: "A binary or damaged file",
    action: "Unpack the file or save it as text. If it does not matter, name only the other files.",
};
const PAST_LIMIT: Remedy =
    Remedy { when: "Past a limit", action: "Split the input by node or by run, and explain each part." };

const MOST_NAMED: usize = 3;

fn describe(unread: &Unread) -> String {
    let Unread { kind, cause, origin, count, quotes } = unread;
    if *kind == UnreadKind::PastLimit {
        return format!("{origin}: {count} {cause}");
    }
    if quotes.is_empty() {
        return format!("{origin}: {cause}");
    }
    let quoted: Vec<String> = quotes.iter().map(|quote| format!("\"{quote}\"")).collect();
    match count.saturating_sub(quotes.len() as u64) {
        0 => format!("{origin}: {}", quoted.join(", ")),
        more => format!("{origin}: {}, and {more} more", quoted.join(", ")),
    }
}

fn check(context: &Context, out: &mut Assessor) {
    let mut all: Vec<&Unread> = context.evidence.unread.iter().collect();
    all.sort_by_key(|unread| unread.kind);
    let Some(first) = all.first() else { return };
    let mut parts: Vec<String> = all.iter().take(MOST_NAMED).map(|unread| describe(unread)).collect();
    if all.len() > MOST_NAMED {
        parts.push(format!("and {}", counted(all.len() - MOST_NAMED, "other place")));
    }
    let (remedy, cause) = match first.kind {
        UnreadKind::Messages => (&MESSAGES, first.cause.as_str()),
        UnreadKind::Figures => (&FIGURES, first.cause.as_str()),
        UnreadKind::Reading => (&READING, first.cause.as_str()),
        UnreadKind::Output => (&OUTPUT, first.cause.as_str()),
        UnreadKind::Ambiguous => (&AMBIGUOUS, first.cause.as_str()),
        UnreadKind::File => (&FILE, "the file was not read"),
        UnreadKind::PastLimit => (&PAST_LIMIT, "the input is larger than railcheck's limits"),
    };
    out.report(Verdict::Unknown, Subject::default(), remedy)
        .observed(parts.join("; "))
        .expected("input that is judged whole")
        .why(format!("{cause}, so a fault there would be missed"))
        .origin(&first.origin);
}

#[cfg(test)]
fn examples() -> Examples {
    pastes(
        [
            ("unknown", "[ 6.000000] acme 0000:c1:00.0: the widget has failed"),
            ("unknown", "from\tto\tMB/s\nn1\tn2\t24,310\nn1\tn3\t24,295"),
            ("unknown", "\u{0}\u{1}\u{2}"),
        ],
        [&osu_latency(1.2), "We had an error yesterday, it failed twice."],
    )
}
