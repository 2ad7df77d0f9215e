//! How a declared setting is looked up in the environment.

use super::value::{Value, ValueKind};
use crate::{quoted, vendor};
use std::collections::BTreeMap;
use std::ffi::OsStr;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{variable}={} is not valid: expected {expected}", quoted(.value))]
pub struct InvalidSetting {
    variable: &'static str,
    value: String,
    expected: &'static str,
}

/// The variables that are set. An empty value counts as not set.
#[derive(Debug, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn get_applicable(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|text| !vendor::is_inapplicable(name, text, self))
    }

    pub fn set(&mut self, name: &str, text: &str) {
        self.0.insert(name.to_owned(), text.to_owned());
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl<Name: AsRef<OsStr>, Text: AsRef<OsStr>> FromIterator<(Name, Text)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Name, Text)>>(variables: I) -> Self {
        let lossy = |text: &OsStr| text.to_string_lossy().into_owned();
        let all =
            variables.into_iter().map(|(name, text)| (lossy(name.as_ref()), lossy(text.as_ref())));
        // The last entry for a name applies even if it is empty, which unsets it.
        let mut set = BTreeMap::new();
        set.extend(all);
        set.retain(|_, text| !text.is_empty());
        Self(set)
    }
}

/// The type-independent description of a setting.
pub struct Declaration {
    /// The variables that set it, in descending precedence.
    pub variables: &'static [&'static str],
    pub default: &'static str,
    /// A description of the accepted values.
    pub accepts: &'static str,
    pub form: ValueKind,
    pub is_valid: fn(&str) -> bool,
    pub(super) help: &'static str,
}

impl Declaration {
    pub fn name(&self) -> &'static str {
        self.variables[0]
    }

    pub fn help(&self) -> &'static str {
        self.help.trim()
    }

    /// The variable that decides the value, and its text; `None` if the default applies.
    pub fn find_source<'a>(&self, environment: &'a Environment) -> Option<(&'static str, &'a str)> {
        self.variables.iter().find_map(|&name| Some((name, environment.get_applicable(name)?)))
    }

    pub(super) fn read<T: Value>(&self, environment: &Environment) -> Result<T, InvalidSetting> {
        let parse = |variable: &'static str, text: &str| {
            T::parse(text.trim()).ok_or_else(|| InvalidSetting {
                variable,
                value: text.into(),
                expected: T::describe_expected(text.trim()),
            })
        };
        // Lowest precedence first, so that an invalid value is reported even if it is overridden.
        let mut value = parse(self.name(), self.default)?;
        for name in self.variables.iter().rev() {
            if let Some(text) = environment.get_applicable(name) {
                value = parse(name, text)?;
            }
        }
        Ok(value)
    }
}

macro_rules! declare_settings {
    ($(
        $(#[doc = $help:literal])+
        $field:ident: $type:ty = $default:literal, from [$($variable:literal),+ $(,)?];
    )+) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        pub const DECLARATIONS: &[Declaration] = &[$(Declaration {
            variables: &[$($variable),+],
            default: $default,
            accepts: <$type as value::Value>::ACCEPTS,
            form: <$type as value::Value>::KIND,
            is_valid: |text| <$type as value::Value>::parse(text).is_some(),
            help: concat!($($help),+),
        }),+];

        impl Settings {
            pub fn read(environment: &Environment) -> Result<Self, InvalidSetting> {
                let [$($field),+] = DECLARATIONS else { unreachable!("one for each field") };
                Ok(Self { $($field: $field.read(environment)?),+ })
            }

            /// Each value as text, in the order of [`DECLARATIONS`].
            pub fn values(&self) -> Vec<String> {
                vec![$(value::Value::to_text(&self.$field)),+]
            }
        }
    };
}

pub(super) use declare_settings;
