//! The messages of the plugin protocol that Atoll uses, by their field numbers. Versions 5 and 6 differ only in the names of
//! the calls, and in two fields of an attribute. A schema stays as bytes until its type is asked for.

use bytes::Bytes;

/// Declares messages whose fields are given as `NAME: TYPE = [PROST'S ATTRIBUTES]`.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = [$($form:tt)*]),* $(,)? })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        #[prost(skip_debug)]
        pub(crate) struct $name {
            $(#[prost($($form)*)] pub(crate) $field: $type,)*
        }

        /// Values may be secrets.
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}

messages! {
    Nothing {}
    Encoded { msgpack: Bytes = [bytes = "bytes", tag = 1] }
    Step {
        attribute: Option<String> = [string, optional, tag = 1],
        key: Option<String> = [string, optional, tag = 2],
        index: Option<i64> = [int64, optional, tag = 3],
    }
    Path { steps: Vec<Step> = [message, repeated, tag = 1] }
    Diagnostic {
        severity: i32 = [int32, tag = 1],
        summary: String = [string, tag = 2],
        detail: String = [string, tag = 3],
        path: Option<Path> = [message, optional, tag = 4],
    }
    Diagnostics { all: Vec<Diagnostic> = [message, repeated, tag = 1] }

    Catalog {
        provider: Bytes = [bytes = "bytes", tag = 1],
        resources: Vec<Listing> = [message, repeated, tag = 2],
        data_sources: Vec<Listing> = [message, repeated, tag = 3],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 4],
        capabilities: Option<Capabilities> = [message, optional, tag = 6],
    }
    Listing { name: String = [string, tag = 1], schema: Bytes = [bytes = "bytes", tag = 2] }
    Capabilities { plans_deletion: bool = [bool, tag = 1], can_skip_catalog: bool = [bool, tag = 2] }
    Schema { version: i64 = [int64, tag = 1], block: Option<Block> = [message, optional, tag = 2] }
    Block {
        attributes: Vec<Bytes> = [bytes = "bytes", repeated, tag = 2],
        blocks: Vec<NestedBlock> = [message, repeated, tag = 3],
        description: String = [string, tag = 4],
    }
    NestedBlock {
        name: String = [string, tag = 1],
        block: Option<Block> = [message, optional, tag = 2],
        nesting: i32 = [int32, tag = 3],
        least: i64 = [int64, tag = 4],
        most: i64 = [int64, tag = 5],
    }
    Attribute {
        name: String = [string, tag = 1],
        type_json: Bytes = [bytes = "bytes", tag = 2],
        description: String = [string, tag = 3],
        required: bool = [bool, tag = 4],
        optional: bool = [bool, tag = 5],
        computed: bool = [bool, tag = 6],
        sensitive: bool = [bool, tag = 7],
        deprecated: bool = [bool, tag = 9],
    }
    AttributeOf5 { write_only: bool = [bool, tag = 10] }
    AttributeOf6 { nested: Option<Nested> = [message, optional, tag = 10], write_only: bool = [bool, tag = 11] }
    Nested { attributes: Vec<Bytes> = [bytes = "bytes", repeated, tag = 1], nesting: i32 = [int32, tag = 3] }

    Abilities { write_only: bool = [bool, tag = 2] }
    CheckSettings { config: Option<Encoded> = [message, optional, tag = 1] }
    CheckedSettings {
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 2],
    }
    Configure { client_version: String = [string, tag = 1], config: Option<Encoded> = [message, optional, tag = 2] }
    Typed { type_name: String = [string, tag = 1], config: Option<Encoded> = [message, optional, tag = 2] }
    Validate {
        type_name: String = [string, tag = 1],
        config: Option<Encoded> = [message, optional, tag = 2],
        abilities: Option<Abilities> = [message, optional, tag = 3],
    }
    RawState { json: Vec<u8> = [bytes = "vec", tag = 1] }
    Upgrade {
        type_name: String = [string, tag = 1],
        version: i64 = [int64, tag = 2],
        raw: Option<RawState> = [message, optional, tag = 3],
    }
    Read {
        type_name: String = [string, tag = 1],
        state: Option<Encoded> = [message, optional, tag = 2],
        private: Bytes = [bytes = "bytes", tag = 3],
    }
    Stated {
        state: Option<Encoded> = [message, optional, tag = 1],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 2],
    }
    Found {
        state: Option<Encoded> = [message, optional, tag = 1],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 2],
        private: Bytes = [bytes = "bytes", tag = 3],
    }
    Change {
        type_name: String = [string, tag = 1],
        prior: Option<Encoded> = [message, optional, tag = 2],
        next: Option<Encoded> = [message, optional, tag = 3],
        config: Option<Encoded> = [message, optional, tag = 4],
        private: Bytes = [bytes = "bytes", tag = 5],
    }
    Planned {
        state: Option<Encoded> = [message, optional, tag = 1],
        replaces: Vec<Path> = [message, repeated, tag = 2],
        private: Bytes = [bytes = "bytes", tag = 3],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 4],
    }
    Applied {
        state: Option<Encoded> = [message, optional, tag = 1],
        private: Bytes = [bytes = "bytes", tag = 2],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 3],
    }
    Import { type_name: String = [string, tag = 1], id: String = [string, tag = 2] }
    Imported {
        resources: Vec<ImportedResource> = [message, repeated, tag = 1],
        diagnostics: Vec<Diagnostic> = [message, repeated, tag = 2],
    }
    ImportedResource {
        type_name: String = [string, tag = 1],
        state: Option<Encoded> = [message, optional, tag = 2],
        private: Bytes = [bytes = "bytes", tag = 3],
    }
}

pub(crate) const ERROR: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Five = 5,
    Six = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Catalog,
    CheckSettings,
    Configure,
    Validate,
    ValidateData,
    Upgrade,
    Read,
    ReadData,
    Plan,
    Apply,
    Import,
}

impl Call {
    pub(crate) fn path(self, protocol: Protocol) -> String {
        let [five, six] = match self {
            Self::Catalog => ["GetSchema", "GetProviderSchema"],
            Self::CheckSettings => ["PrepareProviderConfig", "ValidateProviderConfig"],
            Self::Configure => ["Configure", "ConfigureProvider"],
            Self::Validate => ["ValidateResourceTypeConfig", "ValidateResourceConfig"],
            Self::ValidateData => ["ValidateDataSourceConfig", "ValidateDataResourceConfig"],
            Self::Upgrade => ["UpgradeResourceState"; 2],
            Self::Read => ["ReadResource"; 2],
            Self::ReadData => ["ReadDataSource"; 2],
            Self::Plan => ["PlanResourceChange"; 2],
            Self::Apply => ["ApplyResourceChange"; 2],
            Self::Import => ["ImportResourceState"; 2],
        };
        format!("/tfplugin{}.Provider/{}", protocol as u8, if protocol == Protocol::Five { five } else { six })
    }
}
