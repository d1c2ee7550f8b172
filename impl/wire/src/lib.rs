//! Frames, requests and replies of the PHP key-value protocol.
