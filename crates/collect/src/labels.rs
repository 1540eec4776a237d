//! The part and serial numbers of the system, its adapters and their cables. Nearly all need root.

use std::collections::BTreeMap;

use railcheck_model::{ItemKind, Label, LinkLayer, Port, Scope};

use crate::rdma::DEVICES;
use crate::system::field;
use crate::{Audit, probe};

const MOST_VPD_BYTES: u64 = 4096;

pub(crate) fn collect(audit: &mut Audit) {
    let (root, scope) = (audit.root, audit.scope);
    let dmi = |name: &str| root.text(&format!("/sys/class/dmi/id/{name}")).filter(|text| !text.is_empty());
    let model: Vec<String> = ["sys_vendor", "product_name"].into_iter().filter_map(dmi).collect();
    let mut labels = vec![Label {
        kind: ItemKind::System,
        device: String::new(),
        model: (!model.is_empty()).then(|| model.join(" ")),
        part_number: dmi("product_sku"),
        serial: dmi("product_serial"),
    }];
    let is_physical = |port: &&Port| {
        let function = port.pci_address.as_deref().and_then(|address| audit.host.pci_device(address));
        function.is_some_and(|function| !function.virtual_function)
    };
    let ports: Vec<&Port> = audit.host.ports.iter().filter(is_physical).collect();
    for port in ports.iter().filter(|port| port.number == 1) {
        let bytes = root.read_bytes(&format!("{DEVICES}/{}/device/vpd", port.device), MOST_VPD_BYTES);
        let mut fields = product_data(&bytes.unwrap_or_default());
        let [model, part_number, serial] = ["", "PN", "SN"].map(|keyword| fields.remove(keyword));
        labels.push(Label { kind: ItemKind::Adapter, device: port.device.clone(), model, part_number, serial });
    }
    let cabled = ports.iter().filter(|port| port.is_active() && root.is_live());
    std::thread::scope(|threads| {
        let reads: Vec<_> = cabled.map(|port| threads.spawn(|| cable(scope, port))).collect();
        labels.extend(reads.into_iter().filter_map(|read| read.join().ok()?));
    });
    audit.host.labels = labels;
}

/// PCI's Vital Product Data: a list of resources, each with a tag and a length. The product's name is under "".
fn product_data(mut bytes: &[u8]) -> BTreeMap<String, String> {
    const NAME: u8 = 0x82;
    const READ_ONLY: u8 = 0x90;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).to_owned();
    let mut fields = BTreeMap::new();
    while let [tag @ (NAME | READ_ONLY), low, high, rest @ ..] = bytes
        && let Some((mut data, after)) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())
    {
        if *tag == NAME {
            fields.insert(String::new(), text(data));
        }
        while let (READ_ONLY, [first, second, length, rest @ ..]) = (*tag, data)
            && let Some((value, after)) = rest.split_at_checked((*length).into())
        {
            fields.insert(text(&[*first, *second]), text(value));
            data = after;
        }
        bytes = after;
    }
    fields
}

fn cable(scope: &Scope, port: &Port) -> Option<Label> {
    let text = match port.interface.as_deref().filter(|_| port.layer == Some(LinkLayer::Ethernet)) {
        Some(interface) => probe::run(scope, "ethtool", &["-m", interface]),
        None => probe::run(scope, "mlxlink", &["-d", &port.device, "-m"]),
    };
    Some(cable_in(&port.device, &text.ok()?))
}

/// Each field is named as ethtool does, and then as mlxlink does.
fn cable_in(device: &str, text: &str) -> Label {
    let text = text.replace('\t', "");
    let value = |names: [&str; 2]| {
        let found = names.into_iter().find_map(|name| field(&text, name)).map(str::trim);
        found.filter(|value| !value.is_empty() && *value != "N/A").map(str::to_owned)
    };
    Label {
        kind: ItemKind::Cable,
        device: device.to_owned(),
        model: value(["Vendor name", "Vendor Name"]),
        part_number: value(["Vendor PN", "Vendor Part Number"]),
        serial: value(["Vendor SN", "Vendor Serial Number"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_data_is_read_up_to_where_it_is_cut() {
        let bytes = b"\x82\x06\x00Card  \x90\x14\x00PN\x05MCX75SN\x06MT2301RV\x00\x78";
        let fields = product_data(bytes);
        assert_eq!([&fields[""], &fields["PN"], &fields["SN"]], ["Card", "MCX75", "MT2301"]);
        assert!((0..bytes.len() - 1).all(|end| !product_data(&bytes[..end]).contains_key("SN")));
    }

    #[test]
    fn both_programs_name_a_cable() {
        for text in [
            "\tVendor name     : Acme\n\tVendor PN     : C-3M\n\tVendor SN     : S1\n",
            "Vendor Name   : Acme\nVendor Part Number   : C-3M\nVendor Serial Number  : S1\n",
        ] {
            let Label { model, part_number, serial, .. } = cable_in("mlx5_0", text);
            assert_eq!([model, part_number, serial].map(Option::unwrap), ["Acme", "C-3M", "S1"]);
        }
        assert_eq!(cable_in("mlx5_0", "Vendor Serial Number : N/A").serial, None);
    }
}
