"""From cached parts to shards, in bounded memory. It knows nothing of runs.

    survey    parts are checked, and cut into groups of about equal size
    select    each group drops what is not wanted; equal texts meet in a bucket of hashes, and are numbered
    order     each group scatters a split's documents into buckets of shuffle keys; each bucket is sorted
    rows      each bucket is laid out in rows
    write     each shard gathers its rows' ids, and the tables stream through the buckets

All of it runs on the workers, through scratch files. The driver holds a few counts for each group and bucket.
"""
