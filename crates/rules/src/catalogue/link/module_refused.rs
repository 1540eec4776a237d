use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "module-refused",
    title: "the adapter refuses a cable or module",
    explanation: "The adapter gave a module no power or no link: it draws too much, is not supported, or can't be read.",
    remedies: &[Remedy {
        when: "In a log",
        action: "See what it is with [[{if=mellanox}`mlxlink -m -d {device}`||{if=mellanox}`mlxlink -m`||`ethtool -m`]], and try a module that the adapter supports.",
    }],
    kind: Kind::Fault,
    areas: &[Area::Network],
    ..OF_MESSAGES
};
