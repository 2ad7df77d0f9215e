//! `MPI_Dims_create`: balanced factorization.

use super::check_not_negative;
use crate::{Class, Error, Mpi, Result};

/// Fills the zeros of `dims`, largest first.
pub fn create(_: &Mpi, nnodes: i32, dims: &mut [i32]) -> Result<()> {
    if nnodes < 1 {
        return Err(Error::argument(Class::Arg, "nnodes", nnodes, "it must be at least 1"));
    }
    check_not_negative(dims, Class::Dims, "dims")?;
    let mut fixed_lengths = dims.iter().filter(|&&length| length != 0);
    let remaining = fixed_lengths.try_fold(nnodes, |remaining, length| {
        (remaining % length == 0).then_some(remaining / length)
    });
    let free_count = dims.iter().filter(|&&length| length == 0).count();
    let Some(remaining) = remaining.filter(|&remaining| free_count > 0 || remaining == 1) else {
        let rule = format_args!("no grid with these lengths has {nnodes} nodes");
        return Err(Error::argument(Class::Dims, "dims", format_args!("{dims:?}"), rule));
    };
    let factors = find_balanced_factors(remaining as u32, free_count);
    for (length, factor) in dims.iter_mut().filter(|length| **length == 0).zip(factors) {
        *length = factor as i32;
    }
    Ok(())
}

/// The prime factors of `number` with multiplicity, in descending order.
fn factorize(mut number: u32) -> Vec<u32> {
    let mut primes = Vec::new();
    let mut trial = 2;
    while trial <= number / trial {
        if number.is_multiple_of(trial) {
            primes.push(trial);
            number /= trial;
        } else {
            trial += 1;
        }
    }
    primes.extend(Some(number).filter(|&last| last > 1));
    primes.reverse();
    primes
}

/// The `count` factors, in descending order, that minimize the difference between the largest and
/// the smallest. Ties are broken in favor of larger trailing factors.
fn find_balanced_factors(number: u32, count: usize) -> Vec<u32> {
    let mut primes = factorize(number);
    if primes.len() <= count {
        primes.resize(count, 1);
        return primes;
    }
    let mut divisors = vec![1];
    for prime in &primes {
        divisors.extend(divisors.clone().iter().map(|divisor| divisor * prime));
        divisors.sort_unstable();
        divisors.dedup();
    }
    let mut search =
        FactorSearch { primes, chosen: Vec::new(), best: Vec::new(), best_gap: u32::MAX };
    search.extend(number, count as u32, &divisors);
    search.best
}

/// Branch and bound over descending lists of factors, in lexicographic order.
struct FactorSearch {
    primes: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_gap: u32,
}

impl FactorSearch {
    /// Searches the factorizations of `remaining` into `count` factors from ascending `candidates`.
    fn extend(&mut self, remaining: u32, count: u32, candidates: &[u32]) {
        if count == 1 {
            let gap = self.chosen.first().map_or(0, |largest| largest - remaining);
            let ascending = std::iter::once(&remaining).chain(self.chosen.iter().rev());
            if gap.cmp(&self.best_gap).then_with(|| self.best.iter().rev().cmp(ascending)).is_lt() {
                (self.best, self.best_gap) = ([&self.chosen[..], &[remaining]].concat(), gap);
            }
            return;
        }
        // The next factor is the largest remaining: at least their geometric mean and every prime.
        let prime = self.primes.iter().copied().find(|&prime| remaining.is_multiple_of(prime));
        let too_small =
            |&factor: &u32| Some(factor) < prime || factor.saturating_pow(count) < remaining;
        for index in candidates.partition_point(too_small)..candidates.len() {
            let factor = candidates[index];
            let largest = self.chosen.first().copied().unwrap_or(factor);
            // To match the best, the smallest factor must reach this.
            let min_factor = largest.saturating_sub(self.best_gap);
            if min_factor.saturating_pow(count - 1) > remaining / factor {
                break;
            }
            if remaining.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(remaining / factor, count - 1, &candidates[..=index]);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cmp::Reverse;

    fn enumerate_factorizations(number: u32, count: usize, max_factor: u32) -> Vec<Vec<u32>> {
        if count == 0 {
            return if number == 1 { vec![vec![]] } else { vec![] };
        }
        let with_first_factor = |factor: u32| {
            let suffixes = enumerate_factorizations(number / factor, count - 1, factor);
            suffixes.into_iter().map(move |suffix| [vec![factor], suffix].concat())
        };
        (1..=max_factor)
            .filter(|&factor| number.is_multiple_of(factor))
            .flat_map(with_first_factor)
            .collect()
    }

    #[test]
    fn balanced_factors_match_exhaustive_search() {
        for number in 1..=1500 {
            for count in 1..=5 {
                let all = enumerate_factorizations(number, count, number).into_iter();
                let best = all.min_by_key(|all| {
                    (
                        all[0] - all[count - 1],
                        Reverse(all.iter().rev().copied().collect::<Vec<_>>()),
                    )
                });
                assert_eq!(Some(find_balanced_factors(number, count)), best);
            }
        }
    }

    #[test]
    fn highly_composite_numbers_are_factored() {
        for number in [2_095_133_040, 1_837_835_000, 1_396_755_360, 1 << 30, i32::MAX as u32] {
            for count in 1..40 {
                let factors = find_balanced_factors(number, count);
                assert_eq!((factors.len(), factors.iter().product()), (count, number));
                assert!(factors.iter().rev().is_sorted());
            }
        }
    }
}
