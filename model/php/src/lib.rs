//! PHP's values and serialize format, byte for byte as PHP 8.2 has them.
