//! Tests of blog.
