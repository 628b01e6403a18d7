//! The JNI environment of one thread.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr;

use jni_sys::{JNI_FALSE, JNIEnv, jint, jmethodID, jobject, jvalue};

use super::{ByteArray, Object};
use crate::entry::{Failure, Result};

/// The environment of the current thread, for the length of one native or one upcall. Local references last as long.
///
/// Its methods must not be called while an exception is pending, which `?` on each result ensures.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Env<'local>(*mut JNIEnv, PhantomData<&'local ()>);

/// A method of a class, valid until that class is unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Method(jmethodID);

// SAFETY: JNI lets any thread use a method ID.
unsafe impl Send for Method {}
// SAFETY: as for `Send`.
unsafe impl Sync for Method {}

impl<'local> Env<'local> {
    /// # Safety
    ///
    /// `raw` is the current thread's environment, and its present frame of local references outlives `'local`.
    pub(crate) unsafe fn from_raw(raw: *mut JNIEnv) -> Self {
        Self(raw, PhantomData)
    }

    /// The pointer for a JNI function that has no method here.
    ///
    /// # Safety
    ///
    /// The caller keeps JNI's rules. If a call leaves an exception pending, it returns [`Failure::Pending`] at once.
    pub(crate) unsafe fn raw(self) -> *mut JNIEnv {
        self.0
    }

    /// Fails if an exception is pending.
    pub(crate) fn check(self) -> Result<()> {
        // SAFETY: the environment is valid, and this function may be called at any time.
        let is_pending = unsafe { jni_call!(self.0, ExceptionCheck) } != JNI_FALSE;
        if is_pending { Err(Failure::Pending) } else { Ok(()) }
    }

    /// Clears the pending exception and returns it, or null if there is none.
    pub(crate) fn catch(self) -> Object<'local> {
        // SAFETY: both functions may be called at any time, and the first returns a local reference.
        unsafe {
            let exception = jni_call!(self.0, ExceptionOccurred);
            jni_call!(self.0, ExceptionClear);
            Object::from_raw(exception)
        }
    }

    /// Checks the result of a function that returns null when it fails, with or without an exception.
    pub(super) fn non_null<T>(self, result: *mut T) -> Result<*mut T> {
        self.check()?;
        if result.is_null() { Err(Failure::OutOfMemory) } else { Ok(result) }
    }

    /// Finds and initialises a class, with the loader of the running native. In an upcall from one of the core's own
    /// threads that is the system loader, which may not know tensormap.
    pub(crate) fn find_class(self, name: &CStr) -> Result<Object<'local>> {
        // SAFETY: `name` is terminated, and the result is a local reference.
        unsafe { Ok(Object::from_raw(self.non_null(jni_call!(self.0, FindClass, name.as_ptr()))?)) }
    }

    /// Whether `object`, which must not be null, is of the named class or of a subclass.
    pub(crate) fn is_instance(self, object: Object<'_>, class: &CStr) -> Result<bool> {
        let class = self.find_class(class)?;
        // SAFETY: both references are valid, and the second is a class.
        Ok(unsafe { jni_call!(self.0, IsInstanceOf, object.raw(), class.raw()) } != JNI_FALSE)
    }

    /// # Safety
    ///
    /// `class` is a class.
    pub(crate) unsafe fn method(self, class: Object<'_>, name: &CStr, signature: &CStr) -> Result<Method> {
        // SAFETY: the caller vouches for `class`, and both strings are terminated.
        let id = unsafe { jni_call!(self.0, GetMethodID, class.raw(), name.as_ptr(), signature.as_ptr()) };
        self.non_null(id).map(Method)
    }

    /// Calls a method that returns an object.
    ///
    /// # Safety
    ///
    /// `method` is such a method of `receiver`, which is not null, and `arguments` match its signature.
    pub(crate) unsafe fn call(
        self,
        receiver: Object<'_>,
        method: Method,
        arguments: &[jvalue],
    ) -> Result<Object<'local>> {
        // SAFETY: the caller vouches for the call.
        let result =
            unsafe { jni_call!(self.0, CallObjectMethodA, receiver.raw(), method.0, arguments.as_ptr()) };
        self.returned(result)
    }

    /// Calls a method that returns an `int`.
    ///
    /// # Safety
    ///
    /// As for [`call`](Self::call).
    pub(crate) unsafe fn call_int(
        self,
        receiver: Object<'_>,
        method: Method,
        arguments: &[jvalue],
    ) -> Result<jint> {
        // SAFETY: the caller vouches for the call.
        let result =
            unsafe { jni_call!(self.0, CallIntMethodA, receiver.raw(), method.0, arguments.as_ptr()) };
        self.check()?;
        Ok(result)
    }

    /// Calls a method that takes nothing and returns a `boolean`.
    ///
    /// # Safety
    ///
    /// As for [`call`](Self::call).
    pub(crate) unsafe fn call_boolean(self, receiver: Object<'_>, method: Method) -> Result<bool> {
        // SAFETY: the caller vouches for the call.
        let result = unsafe { jni_call!(self.0, CallBooleanMethodA, receiver.raw(), method.0, ptr::null()) };
        self.check()?;
        Ok(result != JNI_FALSE)
    }

    /// Looks up and calls a static method that returns an object or nothing. For nothing, the result is null.
    ///
    /// # Safety
    ///
    /// `class` is a class, and `arguments` match `signature`.
    pub(crate) unsafe fn call_static(
        self,
        class: Object<'_>,
        name: &CStr,
        signature: &CStr,
        arguments: &[jvalue],
    ) -> Result<Object<'local>> {
        let class = class.raw();
        // SAFETY: the caller vouches for `class`, and both strings are terminated.
        let id = unsafe { jni_call!(self.0, GetStaticMethodID, class, name.as_ptr(), signature.as_ptr()) };
        let id = self.non_null(id)?;
        // SAFETY: the caller vouches for the arguments, and the signature tells which function fits.
        let result = unsafe {
            if signature.to_bytes().ends_with(b")V") {
                jni_call!(self.0, CallStaticVoidMethodA, class, id, arguments.as_ptr());
                ptr::null_mut()
            } else {
                jni_call!(self.0, CallStaticObjectMethodA, class, id, arguments.as_ptr())
            }
        };
        self.returned(result)
    }

    fn returned(self, result: jobject) -> Result<Object<'local>> {
        self.check()?;
        // SAFETY: a method that threw nothing returns null or a local reference.
        Ok(unsafe { Object::from_raw(result) })
    }

    /// Makes `exception` pending.
    ///
    /// # Safety
    ///
    /// `exception` is a `Throwable`, and not null.
    pub(crate) unsafe fn throw(self, exception: Object<'_>) {
        // SAFETY: the caller vouches for `exception`.
        unsafe { jni_call!(self.0, Throw, exception.raw()) };
    }

    /// Makes a new exception pending, or else the one that prevented it. `message` is ASCII.
    ///
    /// # Safety
    ///
    /// `class` names a subclass of `Throwable`.
    pub(crate) unsafe fn throw_new(self, class: &CStr, message: &CStr) {
        if let Ok(class) = self.find_class(class) {
            // SAFETY: the caller vouches for `class`, and `message` is terminated.
            unsafe { jni_call!(self.0, ThrowNew, class.raw(), message.as_ptr()) };
        }
    }

    /// A new array with a copy of `bytes`.
    pub(crate) fn new_byte_array(self, bytes: &[u8]) -> Result<ByteArray<'local>> {
        let length = jint::try_from(bytes.len()).map_err(|_| Failure::OutOfMemory)?;
        // SAFETY: the array is a local reference, and as long as `bytes`.
        let array = unsafe {
            let array = self.non_null(jni_call!(self.0, NewByteArray, length))?;
            jni_call!(self.0, SetByteArrayRegion, array, 0, length, bytes.as_ptr().cast());
            ByteArray::from_raw(array)
        };
        self.check()?;
        Ok(array)
    }

    /// A copy of the contents of `array`.
    pub(crate) fn read_byte_array(self, array: ByteArray<'_>) -> Result<Vec<u8>> {
        assert!(!array.is_null());
        // SAFETY: `array` is an array.
        let length = unsafe { jni_call!(self.0, GetArrayLength, array.raw()) };
        let mut bytes = vec![0u8; length as usize];
        // SAFETY: it is an array of bytes, and as long as `bytes`.
        unsafe { jni_call!(self.0, GetByteArrayRegion, array.raw(), 0, length, bytes.as_mut_ptr().cast()) };
        self.check()?;
        Ok(bytes)
    }

    /// A direct `ByteBuffer` over native memory.
    ///
    /// # Safety
    ///
    /// The memory stays valid for as long as the JVM uses the buffer.
    pub(crate) unsafe fn new_direct_buffer(self, start: *mut u8, length: usize) -> Result<Object<'local>> {
        let length = jint::try_from(length).expect("a buffer's length is an Int");
        // SAFETY: the caller vouches for the memory, and the result is a local reference.
        unsafe {
            let buffer = jni_call!(self.0, NewDirectByteBuffer, start.cast(), length.into());
            Ok(Object::from_raw(self.non_null(buffer)?))
        }
    }

    /// Where a direct buffer starts, or null for any other object.
    pub(crate) fn direct_buffer_address(self, buffer: Object<'_>) -> Result<*mut u8> {
        assert!(!buffer.is_null());
        // SAFETY: the function takes any object but null.
        let address = unsafe { jni_call!(self.0, GetDirectBufferAddress, buffer.raw()) };
        self.check()?;
        Ok(address.cast())
    }
}
