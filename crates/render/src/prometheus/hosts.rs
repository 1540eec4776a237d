//! What `check` or `test` read on a node, under the names that a watch gives the same values.

use railcheck_model::*;

#[derive(Default)]
struct Values(SampleLayout, Vec<Option<i64>>);

impl Values {
    fn add(&mut self, part: &Part, name: &str, is_counter: bool, value: Option<impl TryInto<i64>>) {
        self.0.add(part, name, is_counter);
        self.1.push(value.and_then(|value| value.try_into().ok()));
    }

    fn add_link(
        &mut self,
        part: &Part,
        is_up: Option<bool>,
        rate: Option<BitRate>,
        counters: &std::collections::BTreeMap<String, u64>,
    ) {
        self.add(part, Channel::STATE, false, is_up.map(|is_up| if is_up { Channel::ACTIVE } else { Channel::DOWN }));
        self.add(part, Channel::MEGABITS, false, rate.map(|rate| (rate.0 / 1e6) as i64));
        counters.iter().for_each(|(name, count)| self.add(part, name, true, Some(*count)));
    }
}

pub(super) fn values_of(host: &Host) -> (SampleLayout, Vec<Option<i64>>) {
    let mut values = Values::default();
    for port in &host.ports {
        let part = Part::new(PartKind::Port, &port.device, Some(port.number));
        values.add_link(
            &part,
            port.state.map(|_| port.is_active()),
            port.wire_rate().map(LinkRate::label),
            &port.counters,
        );
    }
    for interface in host.interfaces.iter().filter(|own| own.pci_address.is_some() || own.default_route) {
        let part = Part::new(PartKind::Interface, &interface.name, None);
        values.add_link(&part, Some(interface.up), interface.speed, &interface.counters);
    }
    for card in host.pci.iter().filter(|card| matches!(card.kind, PciKind::Network | PciKind::Gpu)) {
        let part = Part::new(PartKind::Pci, &card.address, None);
        values.add(&part, Channel::PCIE_LANES, false, card.link.map(|link| link.lanes));
        values.add(&part, Channel::PCIE_GENERATION, false, card.link.map(|link| link.generation));
    }
    for gpu in &host.gpus {
        let part = Part::new(PartKind::Gpu, &gpu.id, None);
        let throttles =
            gpu.throttles_read.then(|| gpu.throttles.iter().map(|throttle| 1 << *throttle as i64).sum::<i64>());
        values.add(&part, Channel::THROTTLES, false, throttles);
        values.add(&part, Channel::MEGAHERTZ, false, gpu.clock[0]);
        values.add(&part, Channel::TOP_MEGAHERTZ, false, gpu.clock[1]);
        values.add(&part, Channel::CELSIUS, false, gpu.celsius);
        values.add(&part, Channel::NVLINKS_UP, false, gpu.nvlinks.map(|[up, _]| up));
        values.add(&part, Channel::ECC_UNCORRECTED, true, gpu.uncorrected_errors);
        values.add(&part, Channel::XGMI_LINKS_UP, false, gpu.xgmi.links.map(|[up, _]| up));
        values.add(&part, Channel::XGMI_LINKS_DOWN, false, gpu.xgmi.links.map(|[_, down]| down));
        values.add(&part, Channel::NVLINK_RECOVERIES, true, gpu.nvlink_errors);
    }
    (values.0, values.1)
}
