//! Square matrices of small whole numbers. Their products are exact in any order of summing, so one wrong bit shows.

/// As IEEE half-precision numbers, from -3 to 3.
const HALVES: [u16; 7] = [0xc200, 0xc000, 0xbc00, 0, 0x3c00, 0x4000, 0x4200];

/// By columns, as BLAS has them.
pub(super) struct Matrices {
    pub side: usize,
    factors: [Vec<i8>; 2],
}

fn noise(place: usize, seed: u64) -> u64 {
    let mixed = (place as u64 ^ seed << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

fn times_vector(matrix: impl Iterator<Item = i64>, vector: &[i64]) -> Vec<i64> {
    let (mut matrix, mut sums) = (matrix, vec![0i64; vector.len()]);
    for factor in vector {
        for (sum, entry) in sums.iter_mut().zip(&mut matrix) {
            *sum = sum.wrapping_add(entry.wrapping_mul(*factor));
        }
    }
    sums
}

impl Matrices {
    /// The product takes about this many bytes.
    pub(super) fn new(bytes: usize) -> Self {
        /// Tensor cores work on tiles.
        const TILE: usize = 128;
        const LARGEST: usize = 16_384;
        let side = ((bytes / 4).isqrt() / TILE * TILE).clamp(TILE, LARGEST);
        let factor = |seed: u64| (0..side * side).map(|place| (noise(place, seed) % 7) as i8 - 3).collect();
        Self { side, factors: [factor(1), factor(2)] }
    }

    pub(super) fn operations(&self) -> f64 {
        2.0 * (self.side as f64).powi(3)
    }

    pub(super) fn halves(&self, factor: usize) -> Vec<u8> {
        self.factors[factor].iter().flat_map(|entry| HALVES[(entry + 3) as usize].to_ne_bytes()).collect()
    }

    /// Whether these floats are the product, added up so many times. Freivalds's test takes the square of the side, where
    /// multiplying again would take its cube. No weight is zero, so a single wrong entry always shows.
    pub(super) fn is_product(&self, floats: &[u8], times: usize) -> bool {
        let entries = || floats.as_chunks::<4>().0.iter().map(|bytes| f32::from_ne_bytes(*bytes));
        let weights: Vec<i64> = (0..self.side).map(|place| noise(place, 3) as i64 | 1).collect();
        let [left, right] = self.factors.each_ref().map(|factor| factor.iter().map(|entry| i64::from(*entry)));
        let wanted = times_vector(left, &times_vector(right, &weights));
        let found = times_vector(entries().map(|entry| entry as i64), &weights);
        entries().all(|entry| entry.fract() == 0.0) && wanted.iter().map(|sum| sum.wrapping_mul(times as i64)).eq(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_entry_shows() {
        let matrices = Matrices::new(0);
        let (side, [left, right]) = (matrices.side, &matrices.factors);
        let entry = |place: usize| -> f32 {
            (0..side).map(|k| f32::from(left[place % side + k * side] * right[k + place / side * side])).sum()
        };
        let mut product: Vec<f32> = (0..side * side).map(|place| 3.0 * entry(place)).collect();
        let is_right = |product: &[f32], times| {
            matrices.is_product(&product.iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>(), times)
        };
        assert!(is_right(&product, 3) && !is_right(&product, 2));
        let right_one = product[777];
        for wrong in [right_one + 1.0, right_one + 0.25, f32::NAN] {
            product[777] = wrong;
            assert!(!is_right(&product, 3), "{wrong}");
        }
    }
}
