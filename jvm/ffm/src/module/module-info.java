/** Tensors of any size as read-only memory segments. */
module dev.tensormap.ffm {
    requires transitive dev.tensormap;

    exports dev.tensormap.ffm;
}
