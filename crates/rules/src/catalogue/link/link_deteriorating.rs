use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "link-deteriorating",
    title: "the link's signal is getting worse",
    explanation: "In three readings in a row of `watch`, the light that a module receives is 2 dB or more under its best, \
        or the bit error rate before correction is over 1e-7 and ten times its best. No packet need have been lost yet, so \
        it is fair and suspected. The best is forgotten when the link goes down, as it does when a cable is reseated.",
    remedies: &[FIBRE, CABLE],
    source: "`ethtool -m` and `mlxlink -m -c`; mlx5's rx_corrected_bits_phy. Oracle's health checks heed a poor signal \
        from a raw rate of 1e-7. The 2 dB and the factor of ten are rules of thumb.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[],
    reproduce: stock::MODULE,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const FIBRE: Remedy = Remedy {
    when: "Less light arrives",
    action: "When {node} is next idle, clean both ends of the fibre at {device}, and look for a sharp bend. If the far \
        module's transmit power has fallen too, replace that module.",
};
const CABLE: Remedy = Remedy {
    when: "More bits need correcting",
    action: "When {node} is next idle, reseat and clean the cable of {device}, and check the module's temperature. If \
        the rate goes on rising, replace the cable.",
};

const FALL_DB: f64 = 2.0;
const RISE: f64 = 10.0;
const HARMLESS_RATE: f64 = 1e-7;

fn check(context: &Context, out: &mut Assessor) {
    for symptom in &context.evidence.symptoms {
        match *symptom {
            Symptom::Light { ref adapter, best, now, since } if best - now >= FALL_DB => {
                out.report(Verdict::Fair, adapter, &FIBRE)
                    .observed(format!("it receives {now:.1} dBm"))
                    .expected(format!("{best:.1} dBm, as {} ago", span_text(since)))
                    .why("an ageing laser or a dirty connector dims for a time before the link fails")
                    .suspected();
            }
            Symptom::Corrections { ref adapter, best, now, since } if now > HARMLESS_RATE && now >= RISE * best => {
                out.report(Verdict::Fair, adapter, &CABLE)
                    .observed(format!("a bit error rate of {now:.1e} before correction"))
                    .expected(format!("{best:.1e}, as {} ago", span_text(since)))
                    .why("error correction hides a failing cable until about 2.4e-4, and then packets are lost")
                    .figures_in(Some(Figures { observed: now, expected: best, unit: Unit::Ratio }))
                    .suspected();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let adapter = || Endpoint { node: "n0".into(), device: Some("mlx5_0".into()), port: Some(1) };
    let seen = |symptom| Evidence { symptoms: vec![symptom], ..Evidence::new(Purpose::Watch) };
    let since = Seconds(7200.0);
    let light = |now| seen(Symptom::Light { adapter: adapter(), best: 1.0, now, since });
    let errors = |best, now| seen(Symptom::Corrections { adapter: adapter(), best, now, since });
    Examples {
        fires: vec![("fair? n0 mlx5_0", light(-1.5)), ("fair? n0 mlx5_0", errors(1e-8, 3e-6))],
        quiet: vec![light(0.2), errors(1e-12, 1e-9), errors(2e-6, 5e-6)],
    }
}
