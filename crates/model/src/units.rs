//! Quantities. Each tool's "MB" is converted where it is read, and never travels as a bare number.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ValueError;

/// Bits a second.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub struct BitRate(pub f64);

impl BitRate {
    pub const fn gbit(value: f64) -> Self {
        Self(value * 1e9)
    }

    pub const fn mbit(value: f64) -> Self {
        Self(value * 1e6)
    }

    pub fn of(bytes: u64, elapsed: Duration) -> Self {
        Self(bytes as f64 * 8.0 / elapsed.as_secs_f64().max(1e-9))
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

impl std::ops::Mul<f64> for BitRate {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl std::ops::Div for BitRate {
    type Output = f64;

    fn div(self, other: Self) -> f64 {
        self.0 / other.0
    }
}

impl std::iter::Sum for BitRate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        Self(rates.map(|rate| rate.0).sum())
    }
}

impl FromStr for BitRate {
    type Err = ValueError;

    /// Bits and bytes differ only in case, so here that matters, and there is no default unit.
    fn from_str(text: &str) -> Result<Self, ValueError> {
        let factor = match text.trim().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ') {
            "Mb/s" | "Mbit/s" | "Mbps" => Some(1e6),
            "Gb/s" | "Gbit/s" | "Gbps" => Some(1e9),
            "MB/s" => Some(8e6),
            "GB/s" => Some(8e9),
            _ => None,
        };
        let rate = number_and_unit(text).zip(factor).map(|((number, _), factor)| Self(number * factor));
        rate.ok_or_else(|| ValueError::new(text, "a rate such as 370Gb/s, or 180GB/s for bytes"))
    }
}

impl fmt::Display for BitRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&scaled(self.0, &[(1e9, "Gb/s"), (1e6, "Mb/s"), (1e3, "kb/s"), (1.0, "b/s")]))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub struct Seconds(pub f64);

impl Seconds {
    pub const fn micros(value: f64) -> Self {
        Self(value * 1e-6)
    }

    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&scaled(self.0, &[(1.0, "s"), (1e-3, "ms"), (1e-6, "us")]))
    }
}

impl FromStr for Seconds {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let factor = |unit: &str| match unit {
            "us" | "µs" | "μs" => Some(1e-6),
            "ms" => Some(1e-3),
            "" | "s" => Some(1.0),
            "m" | "min" => Some(60.0),
            "h" => Some(3600.0),
            "d" => Some(86400.0),
            _ => None,
        };
        number_and_unit(text)
            .and_then(|(number, unit)| Some(Self(number * factor(&unit)?)))
            .ok_or_else(|| ValueError::new(text, "a time such as 500ms, 5s or 2m"))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(f64, &str); 4] = [(1_073_741_824.0, "GiB"), (1_048_576.0, "MiB"), (1024.0, "KiB"), (1.0, "B")];
        f.pad(&scaled(self.0 as f64, &UNITS))
    }
}

impl FromStr for Bytes {
    type Err = ValueError;

    /// A bare K, M or G is binary, as in perftest and nccl-tests; kB, MB and GB are decimal.
    fn from_str(text: &str) -> Result<Self, ValueError> {
        let factor = |unit: &str| match unit {
            "" | "b" => Some(1u64),
            "k" | "kib" => Some(1 << 10),
            "m" | "mib" => Some(1 << 20),
            "g" | "gib" => Some(1 << 30),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            _ => None,
        };
        number_and_unit(text)
            .and_then(|(number, unit)| Some(Self((number * factor(&unit)? as f64) as u64)))
            .ok_or_else(|| ValueError::new(text, "a size such as 4096, 64KiB or 8GiB"))
    }
}

/// Of floating-point operations a second.
pub fn flops_text(rate: f64) -> String {
    scaled(rate, &[(1e12, "TFLOP/s"), (1e9, "GFLOP/s"), (1.0, "FLOP/s")])
}

/// A share of one, as a whole percentage.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Three significant digits, without trailing zeros.
pub fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => return format!("{value:.0}"),
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `units` run from the largest to the smallest.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let fitting = units.iter().find(|(size, _)| value >= size * 0.9995).or(units.last());
    fitting.map(|(size, name)| format!("{} {name}", three_digits(value / size))).unwrap_or_default()
}

/// Splits "1.5 Gb/s" into 1.5 and "gb/s".
pub(crate) fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let number: f64 = text[..end].parse().ok()?;
    number.is_finite().then(|| (number, text[end..].trim().to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_print_three_digits() {
        assert_eq!(BitRate(9.676e10).to_string(), "96.8 Gb/s");
        assert_eq!(BitRate::mbit(200.0).to_string(), "200 Mb/s");
        assert_eq!(BitRate(999.9e6).to_string(), "1 Gb/s");
        assert_eq!(BitRate(0.0).to_string(), "0 b/s");
        assert_eq!(Seconds::micros(0.98).to_string(), "0.98 us");
        assert_eq!(Bytes::kib(64).to_string(), "64 KiB");
    }

    #[test]
    fn typed_values_are_read_or_refused() {
        assert_eq!("500ms".parse(), Ok(Seconds(0.5)));
        assert_eq!("64K".parse(), Ok(Bytes(65536)));
        assert_eq!("1 MB".parse(), Ok(Bytes(1_000_000)));
        for wrong in ["", "-1s", "fast", "1e9", "5 parsecs"] {
            assert!(wrong.parse::<Seconds>().is_err(), "{wrong}");
        }
    }
}
