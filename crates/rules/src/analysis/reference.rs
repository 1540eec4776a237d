//! The rows of the files in data/, behind those of the site.

use std::sync::LazyLock;

use railcheck_model::{Platform, Site, XidAdvice};

/// They have the form of a site file.
static SHIPPED: LazyLock<Site> = LazyLock::new(|| {
    let text = concat!(include_str!("../../data/platforms.toml"), include_str!("../../data/xids.toml"));
    toml::from_str(text).expect("a test reads the data files")
});

/// `gpus` is those of one node, or None for an NVLink domain of several.
pub(crate) fn platform<'a>(of_site: &'a [Platform], model: &str, gpus: Option<u32>) -> Option<&'a Platform> {
    let model = model.to_uppercase();
    let has = |start: &String| {
        model.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.starts_with(&start.to_uppercase()))
    };
    let has_count = |row: &Platform| row.gpus == gpus || (row.mesh && gpus >= Some(2) && gpus <= row.gpus);
    let fits = |row: &&Platform| has_count(row) && row.gpu.iter().all(has) && !row.without.iter().any(has);
    of_site.iter().chain(&SHIPPED.platforms).find(fits)
}

pub(crate) fn xid(site: Option<&Site>, code: u32) -> Option<&XidAdvice> {
    site.into_iter().flat_map(|site| &site.xids).chain(&SHIPPED.xids).find(|row| row.codes.contains(&code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_of_the_catalogue_has_one_row() {
        let mut codes: Vec<u32> = SHIPPED.xids.iter().flat_map(|row| row.codes.clone()).collect();
        codes.sort_unstable();
        assert_eq!(codes, (1..=172).collect::<Vec<u32>>());
    }

    #[test]
    fn a_model_is_matched_by_its_words_and_the_site_comes_first() {
        let figure = |site: &[Platform], model, gpus| platform(site, model, gpus).map(|row| row.all_reduce);
        assert_eq!(figure(&[], "NVIDIA A100-SXM4-80GB", Some(8)), Some(228.0));
        assert_eq!(figure(&[], "NVIDIA GB200", Some(4)), Some(663.0));
        for model in ["NVIDIA GB200", "NVIDIA H200 NVL", "NVIDIA GH200 480GB"] {
            assert_eq!(figure(&[], model, Some(8)), None, "{model}");
        }
        let site: Site =
            toml::from_str("[[platform]]\ngpu = ['b200']\ngpus = 8\nall_reduce = 800\nsource = 'ours'").unwrap();
        assert_eq!(figure(&site.platforms, "NVIDIA B200", Some(8)), Some(800.0));
    }
}
