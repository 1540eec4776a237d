use crate::analysis::link_status::{self, LinkStatus};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "module-unhealthy",
    title: "the optical module is unhealthy",
    explanation: "A module's light, temperature, voltage or laser bias is outside the limits that it carries: bad past \
        an alarm limit, and fair past a warning limit. A fault that it or the adapter's firmware reports is bad. \
        Dark lanes of a live link are unused. No light on any lane is suspected, since the port may be uncabled; \
        and some dark lanes with no word on the link are unknown. Alarm flags stay up until they are read, so one \
        whose reading is back inside its limits gets a note.",
    remedies: &[RECEIVE, TOO_BRIGHT, HEAT, REPLACE, DARK, MORE],
    source: "The module's own thresholds, in `mlxlink -m` or `ethtool -m`; the status opcodes of mlxlink. Without \
        thresholds, under -10 dBm or over 70 C is unknown, as a rule of thumb.",
    kind: Kind::Fault,
    checks: "optical modules",
    caused_by: &[],
    reproduce: stock::MODULE,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const RECEIVE: Remedy = Remedy {
    when: "Too little light arrives",
    action: "Clean both ends of the fibre at {device} on {node}, and look for a sharp bend. If the light stays weak, \
        read the far module's transmit power: if that is right, replace the fibre.",
};
const TOO_BRIGHT: Remedy = Remedy {
    when: "Too much light arrives",
    action: "Check that the module at the far end of {device} on {node} is of the same type. One for long reach needs \
        an attenuator on a short fibre.",
};
const HEAT: Remedy = Remedy {
    when: "Its temperature",
    action: "Check the airflow over {device} on {node}: the fans' profile in the BMC, blanking plates, and cables that \
        block the cage. If its neighbours are cool, replace the module.",
};
const REPLACE: Remedy = Remedy {
    when: "Its laser, its supply or its firmware",
    action: "Reseat the module of {device} on {node}, and check that the adapter supports it. If the fault stays, \
        replace it; if a new one has it too, the slot lacks power.",
};
const DARK: Remedy = Remedy {
    when: "No light",
    action: "If {device} on {node} should have a link, check that both ends are enabled, and the fibre's seating and \
        polarity.",
};
const MORE: Remedy = Remedy {
    when: "The output does not settle it",
    action: "Explain the whole output of [[{if=mellanox}`mlxlink -m`||`ethtool -m`]] for {device} on {node}, which has the link's width and the \
        module's limits.",
};

const DOUBTFUL_DBM: f64 = -10.0;
const DOUBTFUL_CELSIUS: f64 = 70.0;

fn check(context: &Context, out: &mut Assessor) {
    for (host, port) in context.evidence.ports() {
        let of_firmware = (LinkStatus::of(port) == Some(LinkStatus::ModuleFault)).then(|| link_status::describe(port));
        if let Some(observed) = of_firmware.or(port.module_alarm.clone()) {
            report_fault(out, device_subject(host, &port.device), observed, &port.origin);
        }
    }
    for host in &context.evidence.hosts {
        for module in &host.transceivers {
            let subject = device_subject(host, &module.device);
            if !module.faults.is_empty() {
                report_fault(out, subject.clone(), module.faults.join(", "), &module.origin);
            }
            for (kind, gauge) in &module.gauges {
                check_gauge(out, &subject, module, *kind, gauge);
            }
        }
    }
}

fn report_fault(out: &mut Assessor, subject: Subject, observed: String, origin: &Option<Origin>) {
    out.report(Verdict::Bad, subject, &REPLACE)
        .observed(observed)
        .expected("no fault")
        .why("the module or its adapter says so")
        .origin(origin);
}

/// Copper cables and some modules give zeros.
fn usable(limits: [Option<f64>; 2]) -> Option<[f64; 2]> {
    let [low, high] = [limits[0].unwrap_or(f64::NEG_INFINITY), limits[1].unwrap_or(f64::INFINITY)];
    (limits != [None; 2] && low < high).then_some([low, high])
}

fn remedy(kind: GaugeKind, is_high: bool) -> &'static Remedy {
    match kind {
        GaugeKind::ReceivePower if is_high => &TOO_BRIGHT,
        GaugeKind::ReceivePower => &RECEIVE,
        GaugeKind::Temperature => &HEAT,
        GaugeKind::TransmitPower | GaugeKind::Voltage | GaugeKind::Bias => &REPLACE,
    }
}

fn check_gauge(out: &mut Assessor, subject: &Subject, module: &Transceiver, kind: GaugeKind, gauge: &Gauge) {
    let (dark, lit): (Vec<_>, Vec<_>) =
        gauge.lanes.iter().map(|(lane, value)| (*lane, *value)).partition(|(_, value)| kind.is_dark(*value));
    let unit = kind.unit();
    let describe = |(lane, value): (u8, f64)| {
        format!(
            "{kind} {value} {unit}{}",
            if gauge.lanes.len() > 1 { format!(" on lane {lane}") } else { String::new() }
        )
    };
    let levels = [(gauge.alarm, Verdict::Bad, "alarm"), (gauge.warning, Verdict::Fair, "warning")];
    let levels: Vec<_> =
        levels.into_iter().filter_map(|(limits, verdict, name)| Some((usable(limits)?, verdict, name))).collect();
    for &([low, high], verdict, name) in &levels {
        if let Some(&lane) = lit.iter().find(|(_, value)| !(low..=high).contains(value)) {
            let is_high = lane.1 > high;
            out.report(verdict, subject.clone(), remedy(kind, is_high))
                .observed(describe(lane))
                .expected(if is_high { format!("{high} {unit} at most") } else { format!("{low} {unit} or more") })
                .why(format!("that is the module's own {name} limit; past it, bit errors rise and the link may drop"))
                .origin(&module.origin);
            return;
        }
    }
    let is_doubtful = |(_, value): &&(u8, f64)| match kind {
        GaugeKind::ReceivePower | GaugeKind::TransmitPower => *value < DOUBTFUL_DBM,
        GaugeKind::Temperature => *value > DOUBTFUL_CELSIUS,
        GaugeKind::Voltage | GaugeKind::Bias => false,
    };
    // A copper cable has no light, and no limits for it.
    let lacks_light = (kind == GaugeKind::ReceivePower || (kind == GaugeKind::TransmitPower && lit.is_empty()))
        && !dark.is_empty()
        && module.has_link != Some(true)
        && !(lit.is_empty() && levels.is_empty() && gauge.alarm != [None; 2]);
    let (verdict, remedy, observed, expected, why) = if lacks_light && kind == GaugeKind::TransmitPower {
        (
            Verdict::Fair,
            &DARK,
            "its laser is off".to_owned(),
            "light on the link's lanes",
            "the port is disabled, or the adapter refuses the module",
        )
    } else if lacks_light && lit.is_empty() {
        (
            Verdict::Fair,
            &DARK,
            "no light arrives".to_owned(),
            "light on the link's lanes",
            "the far end is off, or the fibre is broken",
        )
    } else if lacks_light {
        let observed = format!(
            "no light on lane {}",
            dark.iter().map(|(lane, _)| lane.to_string()).collect::<Vec<_>>().join(", ")
        );
        (
            Verdict::Unknown,
            &MORE,
            observed,
            "light on every lane in use",
            "a split cable leaves lanes dark, and so does a broken fibre",
        )
    } else if gauge.flagged && dark.is_empty() && (levels.is_empty() || lit.is_empty()) {
        (
            Verdict::Fair,
            remedy(kind, false),
            format!("an alarm or a warning for its {kind}"),
            "no flag",
            "it was outside its limits at some time since the flags were last read",
        )
    } else if let Some(&lane) = lit.iter().find(is_doubtful).filter(|_| levels.is_empty()) {
        (Verdict::Unknown, &MORE, describe(lane), "the module's limits", "that is outside what many modules allow")
    } else {
        if gauge.flagged && dark.is_empty() {
            out.note(format!(
                "a module flagged its {kind} earlier, as when its link was down; it is inside its limits now"
            ));
        }
        if !levels.is_empty() && !lit.is_empty() {
            out.pass(subject.clone());
        }
        return;
    };
    out.report(verdict, subject.clone(), remedy)
        .observed(observed)
        .expected(expected)
        .why(why)
        .suspected()
        .origin(&module.origin);
}

#[cfg(test)]
fn examples() -> Examples {
    let mlxlink = |state: &str, field: &str| {
        format!("$ mlxlink -d mlx5_2 -m\nOperational Info\nState : {state}\nModule Info\n{field}\n")
    };
    let light = |lanes: &str| format!("Rx Power Current [dBm] : {lanes} [-9.9..6.9]");
    let ethtool = |second: &str| {
        format!(
            "$ ethtool -m eth2\nIdentifier : 0x11 (QSFP28)\nRcvr signal avg optical power(Channel 1) : 0.8 mW / -0.97 dBm\n\
             Rcvr signal avg optical power(Channel 2) : 0.1 mW / {second} dBm\nLaser rx power low alarm (Chan 2) : On\n\
             Laser rx power low alarm threshold : 0.05 mW / -13.00 dBm\nLaser rx power low warning threshold : 0.1 mW / -10.00 dBm\n"
        )
    };
    pastes(
        [
            ("bad mlx5_2", &mlxlink("Active", &light("1.2,-12.5"))),
            ("bad mlx5_2", &mlxlink("Active", "Temperature [C] : 81 [-5..75]")),
            ("bad mlx5_2", &mlxlink("Active", "Tx Fault [per lane] : 0,1,0,0")),
            ("bad mlx5_2", &mlxlink("Polling", "Status Opcode : 1030")),
            ("fair? mlx5_2", &mlxlink("Polling", &light("-40.000,-40.000"))),
            ("bad eth2", &ethtool("-14.00")),
            ("fair eth2", &ethtool("-11.00")),
            ("unknown? eth2", &ethtool("-inf")),
        ],
        [
            &mlxlink("Active", &light("1.2,0.9,-40.000,-40.000")),
            &mlxlink("Active", "Temperature [C] : 0 [0..0]"),
            &mlxlink("Polling", "Rx Power Current [dBm] : -40 [-40..-40]"),
            &ethtool("-1.20"),
        ],
    )
}
